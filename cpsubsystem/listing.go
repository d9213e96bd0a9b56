package cpsubsystem

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

const holdsPerPage = 50_000 // each page costs the leader a pass over all locks

// LockInfo describes a lock by its latest grant.
type LockInfo struct {
	Name             string
	Kind             Kind
	Holders, Waiters int
	Fence            base.Fence
	Owner            string        // of a reentrant lock, or the holder of a hold
	Member           base.MemberID // that took it
	Left             time.Duration // 0 if it is renewed while Member lives
	Expires          time.Time
}

func (e *Engine) lockInfo(l *state.LockInfo, a anchor) LockInfo {
	info := LockInfo{
		Name: l.Name, Kind: l.Kind, Holders: l.Holders, Waiters: l.Waiters, Fence: l.Fence, Owner: l.Owner, Member: l.Member,
	}
	if l.Deadline != 0 {
		info.Left, info.Expires = l.Deadline.Sub(a.stamp), e.wallOrigin().Add(time.Duration(a.moment(l.Deadline)))
	}
	return info
}

// Info describes the first of the locks that is held, or else waited for.
func (e *Engine) Info(ctx context.Context, names []string) (LockInfo, error) {
	if err := checkHeldLocks(names); err != nil {
		return LockInfo{}, err
	}
	r, err := e.client.do(ctx, &state.Command{Op: state.OpInfo, Names: names})
	if err != nil {
		return LockInfo{}, about(err, quoted("lock", names))
	}
	if len(r.Locks) == 0 {
		return LockInfo{Name: names[0]}, nil
	}
	return e.lockInfo(&r.Locks[0], r.anchor), nil
}

// Locks lists, by name, the locks that start with prefix and come after after.
func (e *Engine) Locks(ctx context.Context, prefix, after string, limit int) (page []LockInfo, more bool, err error) {
	query := state.Query{Prefix: prefix, Limit: min(max(limit, 1), base.LocksPerPage)}
	if after != "" {
		query.From = after + "\x00"
	}
	r, err := e.list(ctx, query)
	for i := range r.Locks {
		page = append(page, e.lockInfo(&r.Locks[i], r.anchor))
	}
	return page, len(r.Names) > 0, err
}

// Holds lists the entries of all holds, a page at a time.
func (e *Engine) Holds(ctx context.Context) iter.Seq2[[]Entry, error] {
	return func(yield func([]Entry, error) bool) {
		for query := (state.Query{Holds: true, Limit: holdsPerPage}); ; {
			r, err := e.list(ctx, query)
			if err == nil && len(r.Write) == 0 {
				return
			}
			if !yield(e.change(&r).Write, err) || len(r.Names) == 0 {
				return
			}
			query.From = r.Names[0]
		}
	}
}

// list reads a page from the leader's copy. A command goes through the log
// first, so the page is no older than the call.
func (e *Engine) list(ctx context.Context, query state.Query) (reply, error) {
	ctx, cancel := base.Patient(ctx)
	defer cancel()
	for {
		r, err := e.client.do(ctx, &state.Command{Op: state.OpNothing})
		if err != nil {
			return reply{}, about(err, "the list of locks")
		}
		page, err := e.config.Transport.Peer(e.group.State().Leader).CallBulk(ctx, methodList, query.Encode())
		if err == nil {
			if answers := state.ReadAnswers(page); !answers.Next(&r.Answer) {
				return reply{}, fmt.Errorf("the list of locks: %w", wire.ErrMalformed)
			}
			return r, nil
		}
		select {
		case <-time.After(retryAfter):
		case <-ctx.Done():
			return reply{}, about(errors.Join(base.ErrUnavailable, err, ctx.Err()), "the list of locks")
		}
	}
}
