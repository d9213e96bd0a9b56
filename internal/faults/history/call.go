package history

import (
	"fmt"
	"strings"
	"time"
)

// Op names what a request asks of a member.
type Op string

// Calls on a map. Request.Name is the map, Keys[0] the key.
const (
	Get          Op = "get"
	Put          Op = "put" // with a TTL if the request has one
	PutIfAbsent  Op = "put-if-absent"
	PutIfVersion Op = "put-if-version" // Request.Old is the value that was read with that version
	Incr         Op = "incr"
	Remove       Op = "remove"
	Scan         Op = "scan" // Keys[0] is the prefix
	Listen       Op = "listen"
	Consume      Op = "consume"
)

// Calls on a lock. Request.Keys are its names.
const (
	Lock        Op = "lock" // several names make a MultiLock
	ReadLock    Op = "read-lock"
	WriteLock   Op = "write-lock"
	Acquire     Op = "acquire" // Request.Value of a semaphore's Permits
	Upgrade     Op = "upgrade"
	Extend      Op = "extend"
	Unlock      Op = "unlock"
	UnlockFence Op = "unlock-fence"
	Info        Op = "info"
	Do          Op = "do"     // returns once its function runs; Finish lets that return
	Probe       Op = "probe"  // OK while the context of a lease, Do or Confirm is live
	Finish      Op = "finish" // Request.Value 0 makes the function fail
)

// Calls on holds. Request.Name is the map, Owner the holder.
const (
	Take       Op = "take"
	Replace    Op = "replace"
	ExtendHold Op = "extend-hold"
	Release    Op = "release"
	Of         Op = "of"      // Reply.Found: the hold is confirmed
	Confirm    Op = "confirm" // as Do; Reply.Fence is 0 if commit did not run
)

// Calls on a counter. Keys[0] is its name.
const (
	CounterInit     Op = "counter-init"
	CounterGet      Op = "counter-get"
	CounterSet      Op = "counter-set"
	CounterAdd      Op = "counter-add"
	CounterTake     Op = "counter-take"
	CounterTakeOnce Op = "counter-take-once" // Request.Old is the id
	CounterSwap     Op = "counter-swap"
	CounterDelete   Op = "counter-delete"
)

// Calls on the member itself, and one on a resource outside the grid.
const (
	Status Op = "status"
	Usage  Op = "usage"
	// Write goes to a resource that refuses a fence lower than one it has seen.
	Write Op = "write"
)

const (
	// Permits is the size of every semaphore.
	Permits = 3
	// OnceIDs is how many ids CounterTakeOnce is given.
	OnceIDs = 4
	// Stride is the distance between the values that are put, so that each
	// sum that Incr makes tells which value it came from.
	Stride = 1000
)

// Request is one call to a member.
type Request struct {
	ID      int
	Op      Op
	Name    string        `json:",omitempty"`
	Keys    []string      `json:",omitempty"`
	Owner   string        `json:",omitempty"`
	Value   int64         `json:",omitempty"`
	Old     int64         `json:",omitempty"`
	Version uint64        `json:",omitempty"`
	Fence   int64         `json:",omitempty"`
	Handle  int           `json:",omitempty"` // the ID of the request that began the lease, Do or Confirm
	TTL     time.Duration `json:",omitempty"`
	Wait    time.Duration `json:",omitempty"` // for a lock; 0 only tries
	Timeout time.Duration `json:",omitempty"`
}

// Outcome is the kind of a reply.
type Outcome string

// The first seven are answers; the others say that there was none.
const (
	OK         Outcome = "ok"
	NotFound   Outcome = "not-found"
	Conflict   Outcome = "conflict"
	Locked     Outcome = "locked"
	NotHeld    Outcome = "not-held"
	Deadlock   Outcome = "deadlock"
	Exhausted  Outcome = "exhausted"
	NoEffect   Outcome = "no-effect"
	Unknown    Outcome = "unknown"
	Unexpected Outcome = "unexpected" // an error that the API does not list
)

// Reply is what a member answered.
type Reply struct {
	Outcome Outcome
	Error   string           `json:",omitempty"`
	Value   int64            `json:",omitempty"`
	Found   bool             `json:",omitempty"` // the call's own boolean
	Version uint64           `json:",omitempty"`
	Fence   int64            `json:",omitempty"`
	Expires int64            `json:",omitempty"` // Unix nanoseconds
	Entries map[string]int64 `json:",omitempty"` // of Scan; Usage's figures
	Self    string           `json:",omitempty"` // Status: addresses, and the members' IDs
	Leader  string           `json:",omitempty"`
	Members []string         `json:",omitempty"`
}

// Answered reports that the grid decided the call, one way or the other.
func (r Reply) Answered() bool {
	return r.Outcome != NoEffect && r.Outcome != Unknown && r.Outcome != Unexpected
}

// Call is a request with its reply.
type Call struct {
	Workload   string
	Client     int
	Round      int // shared by the calls of one attempt to use a lock or hold
	Member     int // numbered by start, so a restart is a new member
	Start, End time.Duration
	In         Request
	Out        Reply
}

// Key is the first key or name, or "".
func (c *Call) Key() string {
	if len(c.In.Keys) == 0 {
		return ""
	}
	return c.In.Keys[0]
}

func (c *Call) String() string {
	return fmt.Sprintf("call %d (%s %s on member %d, %v to %v: %s)", c.In.ID, c.In.Op,
		strings.Join(c.In.Keys, ","), c.Member, c.Start, c.End, strings.TrimSpace(string(c.Out.Outcome)+" "+c.Out.Error))
}
