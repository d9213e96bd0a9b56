package grid

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
	"github.com/filbertgrid/filbert/internal/admin"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership"
)

// An operator asks for a report when things are wrong, so it waits only this
// long for members that may be the trouble.
const reportTimeout = time.Second

// operated is a Node as the command line sees it: an admin.Backend.
type operated struct{ n *Node }

func (n *Node) serveAdmin() { admin.Serve(n.transport, operated{n}) }

func (o operated) Report(ctx context.Context) (admin.Report, []base.MemberID) {
	view := o.n.members.View()
	report := admin.Report{Grid: o.n.config.Name}
	if !view.Joined {
		report.Waiting = cmp.Or(view.Waiting, "it has only just started")
		report.Members = []admin.Member{{ID: view.Self.ID.String(), Addr: view.Self.Addr, Roles: []string{admin.Joining}}}
		return report, []base.MemberID{view.Self.ID}
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	group, err := o.n.cp.Status(ctx)
	if err = cmp.Or(err, group.Err); err != nil {
		report.LockTrouble = admin.Cause(err)
	}
	report.LocksSafe, report.Seats = group.Safe, group.Seats
	publisher := o.reportMaps(ctx, &report)

	var ids []base.MemberID
	for _, m := range view.Members {
		roles := []string{}
		has := func(role string, so bool) {
			if so {
				roles = append(roles, role)
			}
		}
		has(admin.Leader, m.ID == group.Leader)
		has(admin.Voter, slices.Contains(group.Voters, m.ID))
		has(admin.Publisher, m.ID == publisher)
		has(admin.Leaving, m.Leaving)
		has(admin.Excluded, !slices.ContainsFunc(view.Mesh, func(in membership.Member) bool { return in.ID == m.ID }))
		report.Members = append(report.Members, admin.Member{ID: m.ID.String(), Addr: m.Addr, Roles: roles})
		ids = append(ids, m.ID)
	}
	return report, ids
}

func (o operated) reportMaps(ctx context.Context, report *admin.Report) (publisher base.MemberID) {
	status, err := o.n.maps.Status(ctx)
	if err != nil {
		report.MapTrouble = admin.Cause(err)
	} else if !status.Safe {
		report.MapTrouble = status.Reason
	}
	name := func(id base.MemberID) string {
		if id == 0 {
			return ""
		}
		return id.String()
	}
	for _, p := range status.Partitions {
		report.Partitions = append(report.Partitions,
			admin.Partition{Primary: name(p.Primary), Backup: name(p.Backup), Incoming: name(p.Incoming)})
	}
	for _, m := range status.Maps {
		report.Maps = append(report.Maps, admin.Map{Name: admin.Text(m.Name), Entries: m.Entries, Bytes: m.Bytes})
	}
	return status.Publisher
}

func (o operated) Vitals() admin.Vitals {
	s := o.n.Stats()
	return admin.Vitals{
		Primaries: s.Map.Primaries, Backups: s.Map.Backups, Entries: s.Map.Entries,
		Bytes: s.Map.Bytes, MaxBytes: s.Map.MaxBytes, ClockSkew: s.ClockSkew,
		Reads: s.Map.Gets, Writes: s.Map.Puts + s.Map.Removes, LockCalls: s.Locks.Commands,
		LostPartitions: s.Map.LostPartitions,
	}
}

func (o operated) Locks(ctx context.Context, q admin.LockQuery) (admin.LockPage, error) {
	locks, more, err := o.n.cp.Locks(ctx, string(q.Prefix), string(q.After), q.Limit)
	page := admin.LockPage{More: more}
	for _, l := range locks {
		page.Locks = append(page.Locks, o.lock(l))
	}
	return page, err
}

func (o operated) Lock(ctx context.Context, name admin.Text) (admin.Lock, error) {
	info, err := o.n.cp.Info(ctx, []string{string(name)})
	return o.lock(info), err
}

func (o operated) lock(l cpsubsystem.LockInfo) admin.Lock {
	member := l.Member.String()
	for _, m := range o.n.members.View().Members {
		if m.ID == l.Member {
			member = m.Addr
		}
	}
	return admin.Lock{
		Name: admin.Text(l.Name), Kind: l.Kind.String(), Holders: l.Holders, Waiters: l.Waiters,
		Fence: l.Fence, Owner: admin.Text(l.Owner), Member: member, Left: l.Left,
	}
}

func (o operated) Acquire(ctx context.Context, c admin.Claim) (base.Fence, error) {
	if c.MaxWait < 0 {
		c.MaxWait = cpsubsystem.Forever
	}
	return o.n.cp.AcquireDetached(ctx, cpsubsystem.Request{
		Names: []string{string(c.Lock)}, Kind: cpsubsystem.Mutex, Owner: string(c.Owner), TTL: c.Lease, MaxWait: c.MaxWait,
	})
}

func (o operated) Renew(ctx context.Context, r admin.Renewal) error {
	return o.n.cp.Prolong(ctx, cpsubsystem.Grant{Lock: string(r.Lock), Fence: r.Fence}, r.Lease)
}

func (o operated) Unlock(ctx context.Context, g admin.Grant) error {
	return o.n.FencedLock(string(g.Lock)).Unlock(ctx, Fence(g.Fence))
}

func (o operated) Recover(ctx context.Context) (admin.Recovery, error) {
	recovery, err := o.n.RecoverLocks(ctx)
	return admin.Recovery{Warning: recovery.Warning}, err
}
