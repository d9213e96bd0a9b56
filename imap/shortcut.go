package imap

import (
	"slices"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// A caller that is the partition's backup need not wait for its own confirmation
// to reach the primary and come back. Its answer follows the change on the same
// link, and counts only if the change was applied. That saves two hops of four.

// earlyAnswer waits in a batch until that is sent.
type earlyAnswer struct {
	to      transport.Responder
	tie     uint64
	version base.Version
	number  int64
}

// answerEarly reports whether the answer to a write, just made, will follow its change.
func (r *replica) answerEarly(caller base.MemberID, o op, w *waiter) bool {
	if len(r.followers) != 1 || !w.wrote || w.result.status != statusOK || o.repeatable() || o.wholePartition() {
		return false
	}
	f := r.followers[0]
	if f.id != caller || f.phase != complete {
		return false
	}
	f.stream.mu.Lock()
	defer f.stream.mu.Unlock()
	b := f.latest
	if b.number == 0 {
		b.answers = append(b.answers, earlyAnswer{w.to, f.tie, w.result.version, w.result.number})
	}
	return b.number == 0
}

// sendAnswers must follow the batch at once, or else its callers find the outcome unknown.
func (b *batch) sendAnswers() {
	var head [resultHeadBytes]byte
	for _, early := range b.answers {
		a := result{status: statusIfApplied, version: early.version, number: early.number, deadline: int64(b.number)}
		a.rank.Renewal = early.tie
		early.to.Reply(a.appendHead(head[:0]))
	}
	clear(b.answers)
	b.answers = b.answers[:0]
}

// confirm settles an early answer from a primary.
func (ib *inbox) confirm(primary base.MemberID, a *result) {
	s := ib.sender(primary)
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.status = statusUnknown; s.number != 0 && s.number == uint64(a.deadline) && !slices.Contains(s.refused, a.rank.Renewal) {
		a.status = statusOK
	}
}
