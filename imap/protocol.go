package imap

import (
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

const (
	methodCall  = transport.MapMethods + iota // a request to a primary
	methodBatch                               // a stream's messages to a follower
	methodClaim
	methodReport
	methodPublish
	methodNudge
	methodStatus
)

type op uint8

const (
	// These change nothing that a caller sees.
	opGet op = iota
	opScan
	opLen
	opClaim
	opRenewClaim
	// These have one effect however often they are sent.
	opEndClaim
	opPutBound
	opRemoveBound
	opMerge
	// These must not be sent twice.
	opPut
	opIncr
	opSetTTL
	opRemove
	opClear
	opCount
)

func (o op) writes() bool     { return o >= opEndClaim }
func (o op) repeatable() bool { return o < opPut }

// wholePartition reports whether the answer depends on more than one key.
func (o op) wholePartition() bool { return o == opScan || o == opLen || o == opMerge || o == opClear }

type flags uint8

const (
	keepTTL flags = 1 << iota
	keepValue
	ifAbsent
	strict
	loaded     // opEndClaim carries a value to store
	firstChunk // of a merge
)

func (f flags) when(set bool) flags {
	if set {
		return f
	}
	return 0
}

// request is a call to a partition's primary. The caller has its names as
// strings, and the primary as bytes of the message.
type request[T string | []byte] struct {
	op        op
	partition byte
	flags     flags
	name, key T
	value     []byte
	ttl       time.Duration
	ifVersion base.Version
	number    int64 // a delta, a claim's token, or a place in a scan

	lowest, highest int64 // opIncr
	rank            store.Rank
	lock            T
}

type (
	outgoing = request[string]
	incoming = request[[]byte]
)

// appendHead appends all but the value, which follows it to the message's end.
func (q *request[T]) appendHead(b []byte) []byte {
	b = wire.AppendBytes(wire.AppendBytes(append(b, byte(q.op), q.partition, byte(q.flags)), q.name), q.key)
	b = wire.AppendInt(wire.AppendUint(wire.AppendInt(b, int64(q.ttl)), uint64(q.ifVersion)), q.number)
	switch q.op {
	case opIncr:
		b = wire.AppendInt(wire.AppendInt(b, q.lowest), q.highest)
	case opPutBound, opRemoveBound:
		b = wire.AppendBytes(wire.AppendUint(wire.AppendInt(b, int64(q.rank.Fence)), q.rank.Renewal), q.lock)
	default:
	}
	return b
}

func readRequest(body []byte, q *incoming) error {
	in := wire.NewReader(body)
	q.op, q.partition, q.flags = op(in.Byte()), in.Byte(), flags(in.Byte())
	q.name, q.key = in.Bytes(), in.Bytes()
	q.ttl, q.ifVersion, q.number = time.Duration(in.Int()), base.Version(in.Uint()), in.Int()
	switch q.op {
	case opIncr:
		q.lowest, q.highest = in.Int(), in.Int()
	case opPutBound, opRemoveBound:
		q.rank, q.lock = store.Rank{Fence: base.Fence(in.Int()), Renewal: in.Uint()}, in.Bytes()
	default:
	}
	q.value = in.Rest()
	if q.op >= opCount || q.ttl < 0 || max(len(q.name), len(q.key)) > base.MaxNameBytes || len(q.lock) > store.MaxLockBytes ||
		len(q.value) > base.MaxValueBytes && q.op != opMerge {
		in.Fail()
	}
	return in.Err()
}

type status uint8

const (
	statusOK status = iota
	statusNotFound
	statusConflict
	statusBound   // the entry releases a lock, which the result names
	statusClaimed // the caller is to load the key
	statusFull
	statusTooFew
	statusFailed  // the value is an error
	statusUnknown // the change was made, but the backup never confirmed it
	// statusIfApplied goes to a caller that is the backup. It is statusOK if that
	// applied the batch that the deadline numbers, under the tie in the renewal.
	statusIfApplied
	// After these the call had no effect, and is to be sent again.
	statusMoved // the number is the member to try, if it is not zero
	statusBusy
	statusLoading
)

// result is a primary's answer.
type result struct {
	status      status
	version     base.Version
	deadline    int64
	rank        store.Rank
	number      int64
	lock, value []byte
}

func (a *result) show(r *store.Record) {
	a.version, a.deadline, a.value = r.Version, r.Deadline, r.Value
	if r.Kind == store.Bound {
		a.rank, a.lock = r.Rank, r.Lock
	}
}

func (a *result) fail(err error) { a.status, a.value = statusFailed, base.AppendError(nil, err) }

// resultHeadBytes is room for the head of a result that names no lock.
const resultHeadBytes = 48

func (a *result) appendHead(b []byte) []byte {
	b = wire.AppendFixed(wire.AppendFixed(append(b, byte(a.status)), uint64(a.version)), uint64(a.deadline))
	b = wire.AppendUint(wire.AppendInt(wire.AppendInt(b, a.number), int64(a.rank.Fence)), a.rank.Renewal)
	return wire.AppendBytes(b, a.lock)
}

// read leaves lock and value pointing into body.
func (a *result) read(body []byte) error {
	in := wire.NewReader(body)
	a.status, a.version, a.deadline = status(in.Byte()), base.Version(in.Fixed()), int64(in.Fixed())
	a.number, a.rank = in.Int(), store.Rank{Fence: base.Fence(in.Int()), Renewal: in.Uint()}
	a.lock, a.value = in.Bytes(), in.Rest()
	return in.Err()
}

// detach copies the bytes that the result points to.
func (a *result) detach() {
	a.lock, a.value = append([]byte(nil), a.lock...), append([]byte(nil), a.value...)
}
