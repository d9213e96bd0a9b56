package holds

import (
	"context"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
	"github.com/filbertgrid/filbert/imap"
)

// Due asks the group whether the locks of entries that are due have run out,
// and returns the time that each has left.
func (l *Layer) Due(ctx context.Context, due []imap.Binding) ([]time.Duration, error) {
	grants := make([]cpsubsystem.Grant, len(due))
	for i, binding := range due {
		grants[i] = grant(binding)
	}
	return l.cp.Due(ctx, grants)
}

// ShowLate is Show for a change whose caller has gone. It does not wait, since
// a whole crowd's changes come one after the other.
func (l *Layer) ShowLate(change cpsubsystem.Change) {
	decided := time.Now()
	if !l.add(func(ctx context.Context) { l.follow(ctx, change, decided) }) {
		l.reportUnshown(errBacklogFull)
	}
}

// Rewrite restores, from the locks, the entries of holds whose keys were lost.
func (l *Layer) Rewrite(ctx context.Context, lost func(key string) bool) error {
	for page, err := range l.cp.Holds(ctx) {
		if err != nil {
			return err
		}
		page = slices.DeleteFunc(page, func(e cpsubsystem.Entry) bool { return !lost(e.Key) })
		if err := l.apply(ctx, cpsubsystem.Change{Write: page}, 0); err != nil {
			return err
		}
	}
	return nil
}
