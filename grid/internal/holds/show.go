package holds

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
	"github.com/filbertgrid/filbert/imap"
	"github.com/filbertgrid/filbert/internal/base"
)

const (
	retryPause = 250 * time.Millisecond
	followFor  = time.Minute // a repeated Take, or the deadline, mends what is still wrong then
)

// Show writes and removes the entries of a change. The locks have changed for
// good by then, so it cannot fail: what ctx leaves no time for follows.
func (l *Layer) Show(ctx context.Context, change cpsubsystem.Change) {
	if len(change.Write)+len(change.Remove) == 0 {
		return
	}
	decided := time.Now()
	err := l.apply(ctx, change, 0)
	if err != nil && !l.add(func(ctx context.Context) { l.follow(ctx, change, decided) }) {
		l.reportUnshown(err)
	}
}

func (l *Layer) follow(ctx context.Context, change cpsubsystem.Change, decided time.Time) {
	ctx, cancel := context.WithTimeout(ctx, followFor)
	defer cancel()
	for {
		err := l.apply(ctx, change, time.Since(decided))
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			l.reportUnshown(err)
			return
		case <-time.After(retryPause):
		}
	}
}

func (l *Layer) reportUnshown(err error) {
	if l.ctx.Err() == nil {
		l.log.Warn("filbert: a lock has changed, but its map entry could not follow", "cause", err)
	}
}

// apply carries out a change that was decided late ago.
func (l *Layer) apply(ctx context.Context, change cpsubsystem.Change, late time.Duration) error {
	var errs []error
	for name, entries := range byMap(change.Write) {
		errs = append(errs, l.write(ctx, name, entries, late))
	}
	for name, entries := range byMap(change.Remove) {
		ended := make([]imap.Bound, len(entries))
		for i, e := range entries {
			ended[i] = bound(e)
		}
		errs = append(errs, l.maps.RemoveBound(ctx, name, ended))
	}
	return errors.Join(errs...)
}

func (l *Layer) write(ctx context.Context, name string, entries []cpsubsystem.Entry, late time.Duration) (err error) {
	writes := make([]imap.BoundWrite, 0, len(entries))
	var value []byte
	for i, e := range entries {
		switch {
		case e.Holder == "":
			value, err = l.valueOf(ctx, e)
		case i == 0 || e.Holder != entries[i-1].Holder || e.Confirmed != entries[i-1].Confirmed:
			value, err = l.encode(name, e.Holder, e.Confirmed)
		}
		if errors.Is(err, base.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		writes = append(writes, imap.BoundWrite{Bound: bound(e), Value: value, TTL: max(e.Left-late, 1), KeepValue: e.Holder == ""})
	}
	return l.maps.PutBound(ctx, name, writes)
}

// valueOf reads the value of an entry that is no hold, which the locks do not know.
func (l *Layer) valueOf(ctx context.Context, e cpsubsystem.Entry) ([]byte, error) {
	stored, err := l.maps.Get(ctx, e.Map, e.Key)
	if err == nil && stored.Fence != e.Fence {
		err = base.ErrNotFound
	}
	return stored.Value, err
}

// byMap yields each run of entries that lie in one map.
func byMap(entries []cpsubsystem.Entry) iter.Seq2[string, []cpsubsystem.Entry] {
	return func(yield func(string, []cpsubsystem.Entry) bool) {
		for start, end := 0, 0; start < len(entries); start = end {
			for end < len(entries) && entries[end].Map == entries[start].Map {
				end++
			}
			if !yield(entries[start].Map, entries[start:end]) {
				return
			}
		}
	}
}
