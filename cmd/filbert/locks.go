package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
	"github.com/filbertgrid/filbert/internal/admin"
	"github.com/filbertgrid/filbert/internal/base"
)

type lockJSON struct {
	Name    any        `json:"name"`
	Kind    string     `json:"kind"`
	Holders int        `json:"holders"`
	Owner   any        `json:"owner"`
	Member  string     `json:"member"`
	Fence   base.Fence `json:"fence"`
	Left    float64    `json:"seconds_left,omitzero"`
	Waiters int        `json:"waiters"`
}

func locksForScripts(locks ...admin.Lock) (lines []lockJSON) {
	for _, l := range locks {
		lines = append(lines, lockJSON{
			display.Plain(string(l.Name)), l.Kind, l.Holders, display.Plain(string(l.Owner)),
			l.Member, l.Fence, l.Left.Seconds(), l.Waiters,
		})
	}
	return lines
}

func lockTable(locks ...admin.Lock) table {
	rows := table{{"LOCK", "KIND", "HOLDER", "MEMBER", "FENCE", "TIME LEFT", "WAITERS"}}
	for _, l := range locks {
		holder, left := none, "renewed"
		if l.Owner != "" {
			holder = display.Text(l.Owner)
		}
		if l.Holders > 1 {
			holder += fmt.Sprintf(" (1 of %d)", l.Holders)
		}
		if l.Left != 0 {
			left = showLeft(l.Left)
		}
		rows = append(rows, []any{display.Text(l.Name), l.Kind, holder, l.Member, l.Fence, left, l.Waiters})
	}
	return rows
}

type locksCmd struct {
	Prefix admin.Text `arg:"" optional:"" help:"Only the locks whose names start with this."`
}

func (c locksCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	var locks []admin.Lock
	for query := (admin.LockQuery{Prefix: c.Prefix, Limit: base.LocksPerPage}); ; query.After = locks[len(locks)-1].Name {
		asking, cancel := g.patient(ctx)
		page, err := client.Locks(asking, query)
		cancel()
		if err != nil {
			return err
		}
		if locks = append(locks, page.Locks...); !page.More {
			break
		}
	}
	if g.JSON {
		return printJSON(locksForScripts(locks...)...)
	}
	return printText(lockTable(locks...).String())
}

type unlockCmd struct {
	Lock  admin.Text `arg:"" help:"The lock's name."`
	Fence base.Fence `env:"-" placeholder:"N" help:"Only if it is still held under this fence."`
	consent
}

const unlockPlan = `%v
This ends the grant with fence %d, and removes the entry that shows it, if any.
Its holder may still be at work: only its fence keeps it from doing harm.`

func (c unlockCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	asking, cancel := g.patient(ctx)
	defer cancel()
	lock, err := client.Lock(asking, c.Lock)
	if err != nil {
		return err
	}
	if lock.Holders == 0 {
		return exitError{exitNo, fmt.Errorf("lock %q is not held", c.Lock)}
	}
	if lock.Holders == 1 && c.Fence != 0 && c.Fence != lock.Fence {
		return exitError{exitNo, fmt.Errorf("lock %q is held under fence %d, not %d", c.Lock, lock.Fence, c.Fence)}
	}
	// By fence, so that whoever takes the lock while the operator thinks keeps it.
	grant := admin.Grant{Lock: c.Lock, Fence: cmp.Or(c.Fence, lock.Fence)}
	if err := c.confirm(fmt.Sprintf(unlockPlan, lockTable(lock), grant.Fence)); err != nil {
		return err
	}
	ctx, cancel = g.patient(ctx)
	defer cancel()
	if err = client.Unlock(ctx, grant); errors.Is(err, base.ErrNotHeld) {
		return exitError{exitNo, err}
	} else if err != nil {
		return err
	}
	return g.print(map[string]base.Fence{"fence": grant.Fence}, "Unlocked.\n")
}
