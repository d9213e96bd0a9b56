package group

import (
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/internal/base"
)

// MaxEntry bounds the bytes in one entry.
const MaxEntry = 4 << 20

var errLeadOver = unavailable("this member no longer leads")

// Lead is one unbroken spell of leadership.
type Lead struct {
	group   ID
	machine Machine
	raft    *raft.Raft
	tag     []byte
	done    chan struct{}
}

// Group is the group that is led.
func (l *Lead) Group() ID { return l.group }

// Machine is the live machine.
func (l *Lead) Machine() Machine { return l.machine }

// Done is closed when the spell is over. Entries that have not been applied by
// then may or may not be.
func (l *Lead) Done() <-chan struct{} { return l.done }

// Propose appends entry to the log, keeps its buffer, and does not wait. After
// nil, the machine applies the entry in the order proposed, or Done is closed.
// It blocks only while 64 entries are queued, so a caller that keeps fewer
// unapplied may call it from anywhere, even from Apply.
func (l *Lead) Propose(entry []byte) error {
	if len(entry) > MaxEntry {
		return fmt.Errorf("%w: a log entry of %d bytes", base.ErrTooLarge, len(entry))
	}
	select {
	case <-l.done:
		return errLeadOver
	default:
	}
	// Nobody waits for the future, which can hang at shutdown. It fails only when the lead is lost.
	l.raft.ApplyLog(raft.Log{Data: entry, Extensions: l.tag}, 0)
	return nil
}
