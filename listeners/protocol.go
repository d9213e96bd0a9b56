package listeners

import (
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

const (
	methodPoll = transport.ListenerMethods + iota
	methodHeir // one way: a partition, and its heir
)

// A partition's number is a byte on the wire, and every byte names one. The
// compiler holds the map to this count where it calls Route.
const partitions = 256

// Query says which events a subscription is for.
type Query struct {
	Map    string
	Group  string // "" for a listener
	Prefix string
	Kinds  KindSet
}

// KindSet is a choice of kinds. A Gap is delivered whatever the choice.
type KindSet uint8

// AllKinds chooses every kind.
const AllKinds = ^KindSet(0)

// With adds a kind to the choice.
func (s KindSet) With(k Kind) KindSet { return s | 1<<k }

func (q *Query) matches(r record) bool {
	if r.kind() == Gap {
		return true
	}
	key, _ := r.heading()
	return q.Kinds.With(r.kind()) == q.Kinds && len(key) >= len(q.Prefix) && string(key[:len(q.Prefix)]) == q.Prefix
}

// A poll asks a member for events in some partitions. It is answered once there
// are any, or when the subscription's next poll replaces it.
type poll struct {
	subscription uint64
	query        Query
	last         bool // the session ends after it
	slots        []slot
}

// A slot is a poll's request for one partition. A consumer's cursor also says
// that it has handled everything up to there.
type slot struct {
	partition uint8
	mode      mode
	cursor    cursor
}

type mode uint8

const (
	unasked  mode = iota
	probing       // answer with a cursor other than zero if my group is founded
	placing       // tell me where to begin
	reading       // send what follows my cursor
	resting       // send nothing for now
	endModes      // not a mode
)

func appendPoll(b []byte, p poll) []byte {
	b = wire.AppendBytes(wire.AppendUint(b, p.subscription), p.query.Map)
	b = wire.AppendBytes(wire.AppendBytes(b, p.query.Group), p.query.Prefix)
	b = wire.AppendBool(append(b, byte(p.query.Kinds)), p.last)
	b = wire.AppendUint(b, uint64(len(p.slots)))
	for _, s := range p.slots {
		b = appendCursor(append(b, s.partition, byte(s.mode)), s.cursor)
	}
	return b
}

func decodePoll(b []byte) (poll, error) {
	r := wire.NewReader(b)
	p := poll{
		subscription: r.Uint(),
		query:        Query{Map: r.Text(), Group: r.Text(), Prefix: r.Text(), Kinds: KindSet(r.Byte())},
		last:         r.Bool(),
		slots:        make([]slot, min(r.Count(), partitions)),
	}
	for i := range p.slots {
		p.slots[i] = slot{partition: r.Byte(), mode: mode(r.Byte()), cursor: readCursor(&r)}
		if m := p.slots[i].mode; m == unasked || m >= endModes {
			r.Fail()
		}
	}
	return p, r.End()
}

// An answer is a series of items: an event, and the cursor just after it. An
// event of no kind only moves the cursor.
type item struct {
	partition uint8
	cursor    cursor
	event     Event
}

var (
	encodedGap     = appendEvent(nil, gapEvent(0))
	encodedNothing = appendEvent(nil, Event{})
)

func appendItem(answer []byte, partition uint8, c cursor, event []byte) []byte {
	return append(appendCursor(append(answer, partition), c), event...)
}

// decodeAnswer appends to items, whose values then point into answer.
func decodeAnswer(items []item, answer []byte) ([]item, error) {
	r := wire.NewReader(answer)
	for r.Len() > 0 {
		items = append(items, item{partition: r.Byte(), cursor: readCursor(&r), event: readEvent(&r)})
	}
	return items, r.Err()
}
