package admin

import (
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/codec"
)

// Text is a user's key or name. It may be any bytes, which a JSON string
// would mangle, so it travels as base64.
type Text string

// MarshalJSON implements json.Marshaler.
func (t Text) MarshalJSON() ([]byte, error) { return json.Marshal([]byte(t)) }

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	var raw []byte
	err := json.Unmarshal(data, &raw)
	*t = Text(raw)
	return err
}

// Value is an untyped value of a map. It travels as MessagePack, whatever the
// map's codec, so that bytes, times and large integers stay what they are.
type Value struct{ Any any }

// MarshalText implements encoding.TextMarshaler. As JSON of its own, a large
// value would be parsed several times over.
func (v Value) MarshalText() ([]byte, error) {
	packed, err := codec.Marshal(codec.MessagePack{}, v.Any)
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Value) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err == nil {
		v.Any, err = codec.Decode[any](codec.MessagePack{}, packed)
	}
	return err
}

// Key names one entry or, to Scan and Watch, those whose keys start with Key.
type Key struct{ Map, Key Text }

// Write is an entry to put. A TTL of zero is the map's default.
type Write struct {
	Key
	Value Value
	TTL   time.Duration
}

// Entry is an entry as it was read.
type Entry struct {
	Key     Text
	Value   Value
	Version base.Version
	Expires time.Time // zero is never
	Fence   base.Fence
}

// Event is a change to a map.
type Event struct {
	Kind string // a grid.EventKind in lower case, or Listening
	Entry
	Old Value
}

// Listening is the Kind of a watch's first Event: no later change is missed.
const Listening = "listening"

// Lock is the state of a lock of any kind.
type Lock struct {
	Name    Text
	Kind    string
	Holders int // zero if it is free
	Waiters int
	Fence   base.Fence
	Owner   Text          // the name that its holder gave, if any
	Member  string        // the member that took it: its address, or its ID once it has gone
	Left    time.Duration // zero if it is renewed for as long as Member lives
}

// LockQuery asks for up to Limit held locks whose names sort after After.
type LockQuery struct {
	Prefix, After Text
	Limit         int
}

// LockPage answers a LockQuery.
type LockPage struct {
	Locks []Lock
	More  bool
}

// Claim asks for a fixed lease, which no member keeps alive: the client does.
type Claim struct {
	Lock, Owner Text
	Lease       time.Duration
	MaxWait     time.Duration // zero does not wait; negative waits without end
}

// Grant names one holder of a lock.
type Grant struct {
	Lock  Text
	Fence base.Fence
}

// Renewal makes a Grant last for Lease from now.
type Renewal struct {
	Grant
	Lease time.Duration
}

// Recovery says what came of replacing a lost majority.
type Recovery struct {
	Warning string `json:"warning"` // what may have been lost
}
