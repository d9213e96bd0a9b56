package admin

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// A method's place here is its number on the wire, so new ones go at the end.
const (
	methodReport = transport.AdminMethods + iota
	methodVitals
	methodGet
	methodPut
	methodRemove
	methodScan
	methodWatch
	methodNext
	methodLocks
	methodLock
	methodAcquire
	methodRenew
	methodUnlock
	methodRecover
)

const vitalsTimeout = 500 * time.Millisecond

// Backend is the member that answers.
type Backend interface {
	// Report leaves the members' Vitals out. It must answer with no quorum and
	// no grid, and gives the IDs of its Members in their order.
	Report(ctx context.Context) (Report, []base.MemberID)
	Vitals() Vitals

	Get(ctx context.Context, k Key) (Entry, error)
	Put(ctx context.Context, w Write) error
	Remove(ctx context.Context, k Key) (bool, error)
	Scan(ctx context.Context, prefix Key) iter.Seq2[Entry, error]
	Watch(ctx context.Context, prefix Key) iter.Seq2[Event, error]

	Locks(ctx context.Context, q LockQuery) (LockPage, error)
	Lock(ctx context.Context, name Text) (Lock, error)
	Acquire(ctx context.Context, c Claim) (base.Fence, error)
	Renew(ctx context.Context, r Renewal) error
	Unlock(ctx context.Context, g Grant) error
	Recover(ctx context.Context) (Recovery, error)
}

// question carries the client's deadline, so that the member gives up first and
// can say what it was waiting for.
type question[Q any] struct {
	Within time.Duration // zero is no deadline
	Body   Q
}

type nothing struct{}

// Serve registers the operators' methods on a transport that is not serving yet.
func Serve(t *transport.Transport, b Backend) {
	answer(t, methodReport, func(ctx context.Context, _ nothing) (Report, error) { return fullReport(ctx, t, b), nil })
	answer(t, methodVitals, func(context.Context, nothing) (Vitals, error) { return b.Vitals(), nil })
	answer(t, methodGet, b.Get)
	obey(t, methodPut, b.Put)
	answer(t, methodRemove, b.Remove)
	answer(t, methodLocks, b.Locks)
	answer(t, methodLock, b.Lock)
	answer(t, methodAcquire, b.Acquire)
	obey(t, methodRenew, b.Renew)
	obey(t, methodUnlock, b.Unlock)
	answer(t, methodRecover, func(ctx context.Context, _ nothing) (Recovery, error) { return b.Recover(ctx) })

	open := &feeds{byClient: map[base.MemberID]*feed{}}
	transport.HandleJSON(t, methodScan, feedFrom(open, b.Scan))
	transport.HandleJSON(t, methodWatch, feedFrom(open, b.Watch))
	transport.HandleJSON(t, methodNext, open.next)
}

func answer[Q, A any](t *transport.Transport, m transport.Method, h func(context.Context, Q) (A, error)) {
	transport.HandleJSON(t, m, func(ctx context.Context, _ base.MemberID, q question[Q]) (A, error) {
		if q.Within > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, q.Within)
			defer cancel()
		}
		return h(ctx, q.Body)
	})
}

func obey[Q any](t *transport.Transport, m transport.Method, h func(context.Context, Q) error) {
	answer(t, m, func(ctx context.Context, q Q) (nothing, error) { return nothing{}, h(ctx, q) })
}

func fullReport(ctx context.Context, t *transport.Transport, b Backend) Report {
	report, ids := b.Report(ctx)
	ctx, cancel := context.WithTimeout(ctx, vitalsTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i, id := range ids {
		asking.Go(func() {
			asked := time.Now()
			if vitals, err := transport.CallJSON[Vitals](ctx, t.Peer(id), methodVitals, question[nothing]{}); err == nil {
				vitals.RoundTrip = time.Since(asked)
				report.Members[i].Vitals = &vitals
			}
		})
	}
	asking.Wait()
	return report
}
