package grid

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
	"github.com/filbertgrid/filbert/internal/codec"
)

// Holds gives keys, such as seats, to one holder at a time. A hold belongs to
// the grid and not to the member that took it, so any instance can extend,
// confirm or release it, and it ends by itself.
//
// The hold on key "7" of Holds("seats") is the lock "seats:7", which decides,
// and the entry "7" in the map "seats", which shows it. Key "2:7" of "show" and
// key "7" of "show:2" thus need the same lock: while one is held, taking the
// other is ErrConflict.
type Holds struct {
	node *Node
	name string
}

// Hold is a set of keys that one holder has.
type Hold struct {
	Holder    string
	Keys      []string
	Fence     Fence     // the highest among Keys
	Expires   time.Time // the earliest among Keys; the grid frees none before it
	Confirmed bool
}

// Claim is the value of a held key's entry.
type Claim struct {
	Holder    string
	Confirmed bool
}

// LockedError is ErrLocked with the keys that were in the way.
type LockedError struct {
	Map  string
	Keys []string

	confirming bool // they are the holder's own, and are being confirmed
}

func (e *LockedError) Error() string {
	if e.confirming {
		return fmt.Sprintf("%v: a Confirm is running for keys %q of %q; try again when it has returned", ErrLocked, e.Keys, e.Map)
	}
	return fmt.Sprintf("%v: keys %q of %q are taken; choose others, or try again later", ErrLocked, e.Keys, e.Map)
}

// Unwrap returns ErrLocked.
func (e *LockedError) Unwrap() error { return ErrLocked }

// Holds returns the holds on the keys of a map.
func (n *Node) Holds(mapName string) *Holds { return &Holds{n, mapName} }

// Map has an entry for each key that is held, to read and to listen to.
func (h *Holds) Map() *Map[Claim] { return MapOf[Claim](h.node, h.name) }

// Take gives holder all of keys for ttl, or none: then a *LockedError names
// those in the way. Repeating a Take returns the same hold and not a longer
// one, so after ErrUnknownOutcome just call it again, on any member.
func (h *Holds) Take(ctx context.Context, holder string, ttl time.Duration, keys ...string) (Hold, error) {
	change, err := h.node.cp.Take(ctx, h.name, holder, ttl, keys)
	return h.show(ctx, change, err)
}

// Replace makes exactly keys the holder's unconfirmed keys, or changes nothing.
// The hold keeps the holder's earliest deadline; ttl applies if there was none.
func (h *Holds) Replace(ctx context.Context, holder string, ttl time.Duration, keys ...string) (Hold, error) {
	change, err := h.node.cp.Replace(ctx, h.name, holder, ttl, keys)
	return h.show(ctx, change, err)
}

// Extend makes the holder's keys last for at least ttl from now. If one is not
// theirs, it is ErrNotHeld and nothing changes. With no keys it extends all of
// the holder's unconfirmed ones.
func (h *Holds) Extend(ctx context.Context, holder string, ttl time.Duration, keys ...string) (Hold, error) {
	change, err := h.node.cp.Extend(ctx, h.name, holder, ttl, keys)
	return h.show(ctx, change, err)
}

// Release frees those of keys that the holder has, confirmed or not; it is
// ErrNotHeld if there is none. With no keys it frees all of the holder's
// unconfirmed ones.
func (h *Holds) Release(ctx context.Context, holder string, keys ...string) error {
	change, err := h.node.cp.Release(ctx, h.name, holder, keys)
	_, err = h.show(ctx, change, err)
	return err
}

// Confirm runs commit, such as a payment, while the keys can neither expire nor
// change. If it succeeds they stay taken, as confirmed, for keep; 0 releases
// them. If it fails, Confirm returns its error and the old deadline stands.
//
// A second Confirm waits for the first, and returns nil without running commit
// if that one succeeded and kept the keys. A pause or crash can still make
// commit run late or twice, so guard its writes with a unique key and the fence.
func (h *Holds) Confirm(ctx context.Context, holder string, keys []string, keep time.Duration,
	commit func(context.Context, Hold) error,
) error {
	if commit == nil {
		return errors.New("filbert: Confirm needs a commit function")
	}
	change, err := h.node.cp.Confirm(ctx, h.name, holder, keys, keep,
		func(ctx context.Context, held []cpsubsystem.Entry) error { return commit(ctx, holdOf(held)) })
	_, err = h.show(ctx, change, err)
	return err
}

// Of lists what holder has, in the order taken.
func (h *Holds) Of(ctx context.Context, holder string) ([]Hold, error) {
	entries, err := h.node.cp.Of(ctx, h.name, holder)
	if err != nil {
		return nil, err
	}
	// Keys that were taken together may since have been extended or confirmed apart.
	type kind struct {
		fence     Fence
		confirmed bool
		left      time.Duration
	}
	var holds []Hold
	places := map[kind]int{}
	for i, e := range entries {
		k := kind{Fence(e.Fence), e.Confirmed, e.Left}
		if place, seen := places[k]; seen {
			holds[place].Keys = append(holds[place].Keys, e.Key)
		} else {
			places[k], holds = len(holds), append(holds, holdOf(entries[i:i+1]))
		}
	}
	return holds, nil
}

func (n *Node) encodeClaim(mapName, holder string, confirmed bool) ([]byte, error) {
	return codec.Marshal(n.config.codecOf(mapName), Claim{holder, confirmed})
}

// show brings the map in line with what the locks have decided.
func (h *Holds) show(ctx context.Context, change cpsubsystem.Change, err error) (Hold, error) {
	h.node.holds.Show(ctx, change)
	if locked, refused := err.(*cpsubsystem.LockedError); refused { //nolint:errorlint // commit's own error must stay whole
		return Hold{}, &LockedError{locked.Map, locked.Keys, locked.Pinned}
	}
	if err != nil {
		return Hold{}, err
	}
	return holdOf(change.Write), nil
}

func holdOf(entries []cpsubsystem.Entry) Hold {
	if len(entries) == 0 {
		return Hold{}
	}
	hold := Hold{Holder: entries[0].Holder, Expires: entries[0].Expires, Confirmed: true}
	hold.Keys = slices.Grow(hold.Keys, len(entries))
	for _, e := range entries {
		hold.Keys = append(hold.Keys, e.Key)
		hold.Fence = max(hold.Fence, Fence(e.Fence))
		hold.Confirmed = hold.Confirmed && e.Confirmed
		if e.Expires.Before(hold.Expires) {
			hold.Expires = e.Expires
		}
	}
	return hold
}
