package state

import (
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// Status is how a command or a wait ended. The values are stored, so new ones
// go at the end.
type Status uint8

// The statuses.
const (
	OK        Status = iota
	Queued           // a Notice follows
	Again            // a wait ended with nothing granted: ask anew
	Shortened        // someone else moved the lease's deadline forward
	Confirmed        // there is nothing left to confirm
	Unchanged        // a condition did not hold, such as that a counter is new
	Locked           // Names are in the way
	Pinned           // Names are being confirmed
	NotHeld
	Deadlock
	WrongKind  // Locks has the lock as it is in use
	OtherEntry // the lease is bound to another entry, or the lock of the first of Names is
	OtherAmount
	Exhausted
	Overflow
	TooManyKeys
	Full
	Invalid
)

// Answer is the result of a command.
type Answer struct {
	Status   Status
	Fence    base.Fence
	Deadline Time // 0 for a lease that lasts as long as its session
	Value    int64

	Names         []string
	Deadlines     []Time // 0 for a grant that is over
	Write, Remove []Entry
	Locks         []LockInfo
}

// Entry describes the map entry that shows a lock.
type Entry struct {
	Map, Key, Lock string
	Holder         string
	Fence          base.Fence
	Renewal        uint64
	Confirmed      bool
	Deadline       Time
	Due            Time // when to ask again: Deadline, or later while it is pinned
}

// LockInfo describes a lock, by its latest grant.
type LockInfo struct {
	Name             string
	Kind             Kind
	Capacity         int64
	Holders, Waiters int
	Fence            base.Fence
	Owner            string
	Member           base.MemberID
	Deadline         Time
}

// Notice tells a member what became of a request after it was answered.
type Notice struct {
	Ticket   uint64
	Status   Status // OK for a grant; else Again, Shortened, Confirmed or NotHeld
	Fence    base.Fence
	Deadline Time
}

func (a *Answer) reset() {
	a.Status, a.Fence, a.Deadline, a.Value = OK, 0, 0, 0
	a.Names, a.Deadlines = a.Names[:0], a.Deadlines[:0]
	a.Write, a.Remove, a.Locks = a.Write[:0], a.Remove[:0], a.Locks[:0]
}

// Append appends the answer's encoding.
func (a *Answer) Append(b []byte) []byte {
	b = wire.AppendInt(append(b, byte(a.Status)), int64(a.Fence))
	b = wire.AppendInt(b, int64(a.Deadline))
	b = wire.AppendInt(b, a.Value)
	b = appendTexts(b, a.Names)
	detailed := len(a.Deadlines)+len(a.Write)+len(a.Remove)+len(a.Locks) > 0
	if b = wire.AppendBool(b, detailed); !detailed {
		return b
	}
	b = appendInts(b, a.Deadlines)
	b = appendEntries(appendEntries(b, a.Write), a.Remove)
	b = wire.AppendUint(b, uint64(len(a.Locks)))
	for i := range a.Locks {
		b = a.Locks[i].append(b)
	}
	return b
}

// Answers reads the answers of a Report in turn.
type Answers struct{ r reader }

// ReadAnswers copies b, so the answers outlive it.
func ReadAnswers(b []byte) Answers { return Answers{newReader(b)} }

// Next reads one more answer into a, and reports whether there was one.
func (as *Answers) Next(a *Answer) bool {
	r := &as.r
	if r.Len() == 0 {
		return false
	}
	*a = Answer{Status: Status(r.Byte()), Fence: base.Fence(r.Int()), Deadline: Time(r.Int()), Value: r.Int()}
	a.Names = r.texts(nil)
	if r.Bool() {
		a.Deadlines = readInts[Time](r, nil)
		a.Write = readEntries(r)
		a.Remove = readEntries(r)
		for n := r.Count(); n > 0 && r.Err() == nil; n-- {
			a.Locks = append(a.Locks, readLockInfo(r))
		}
	}
	return r.Err() == nil
}

// Err reports whether Next stopped at a malformed answer.
func (as *Answers) Err() error { return as.r.Err() }

// appendEntries writes the map and the holder only where they change, and a
// lock's name only for a lease: a hold's follows from its map and key.
func appendEntries(b []byte, entries []Entry) []byte {
	b = wire.AppendUint(b, uint64(len(entries)))
	for i := range entries {
		e := &entries[i]
		changed := i == 0 || e.Map != entries[i-1].Map || e.Holder != entries[i-1].Holder
		if b = wire.AppendBool(b, changed); changed {
			b = wire.AppendBytes(wire.AppendBytes(b, e.Map), e.Holder)
		}
		b = wire.AppendBytes(b, e.Key)
		if e.Holder == "" {
			b = wire.AppendBytes(b, e.Lock)
		}
		b = wire.AppendInt(b, int64(e.Fence))
		b = wire.AppendUint(b, e.Renewal)
		b = wire.AppendBool(b, e.Confirmed)
		b = wire.AppendInt(b, int64(e.Deadline))
		b = wire.AppendInt(b, int64(e.Due-e.Deadline))
	}
	return b
}

func readEntries(r *reader) []Entry {
	n := r.Count()
	if n == 0 {
		return nil
	}
	entries := make([]Entry, 0, min(n, base.MaxLocks))
	var e Entry
	for ; n > 0 && r.Err() == nil; n-- {
		if r.Bool() {
			e.Map, e.Holder = r.text(), r.text()
		}
		if e.Key = r.text(); len(e.Map) > base.MaxNameBytes {
			r.Fail()
		}
		if e.Holder == "" {
			e.Lock = r.text()
		} else {
			e.Lock = e.Map + keySeparator + e.Key
		}
		e.Fence, e.Renewal, e.Confirmed = base.Fence(r.Int()), r.Uint(), r.Bool()
		e.Deadline = Time(r.Int())
		e.Due = e.Deadline.Add(time.Duration(r.Int()))
		entries = append(entries, e)
	}
	return entries
}

func (l *LockInfo) append(b []byte) []byte {
	b = append(wire.AppendBytes(b, l.Name), byte(l.Kind))
	b = wire.AppendInt(b, l.Capacity)
	b = wire.AppendInt(b, int64(l.Holders))
	b = wire.AppendInt(b, int64(l.Waiters))
	b = wire.AppendInt(b, int64(l.Fence))
	b = wire.AppendBytes(b, l.Owner)
	b = wire.AppendFixed(b, uint64(l.Member))
	return wire.AppendInt(b, int64(l.Deadline))
}

func readLockInfo(r *reader) LockInfo {
	return LockInfo{
		Name: r.text(), Kind: Kind(r.Byte()), Capacity: r.Int(), Holders: int(r.Int()), Waiters: int(r.Int()),
		Fence: base.Fence(r.Int()), Owner: r.text(), Member: base.MemberID(r.Fixed()), Deadline: Time(r.Int()),
	}
}

func appendNotices(b []byte, notices []Notice) []byte {
	b = wire.AppendUint(b, uint64(len(notices)))
	for _, n := range notices {
		b = append(wire.AppendUint(b, n.Ticket), byte(n.Status))
		b = wire.AppendInt(wire.AppendInt(b, int64(n.Fence)), int64(n.Deadline))
	}
	return b
}

func readNotices(r *wire.Reader) []Notice {
	var notices []Notice
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		notices = append(notices,
			Notice{Ticket: r.Uint(), Status: Status(r.Byte()), Fence: base.Fence(r.Int()), Deadline: Time(r.Int())})
	}
	return notices
}
