package state

import "github.com/filbertgrid/filbert/internal/base"

// fewHolders is how many holders of a lock are quicker to look through than to index.
const fewHolders = 16

// rollKey is a fence or an owner.
type rollKey struct {
	fence base.Fence
	owner string
}

// roll has the holders of one lock by fence and by owner, each line in the
// lock's own order. It changes no outcome, so it is in no snapshot.
type roll struct {
	lines  table[rollKey, *line]
	places table[*grant, *[2]place]
}

// holdersFor returns a line that includes every holder with that key. Only a
// lock with many holders that is searched pays for a roll.
func (l *lock) holdersFor(key rollKey) *line {
	if l.roll == nil {
		if l.holders.size <= fewHolders {
			return &l.holders
		}
		l.roll = &roll{}
		for p := l.holders.first; p != nil; p = p.next {
			l.roll.add(p.grant)
		}
	}
	if found := l.roll.lines.items[key]; found != nil {
		return found
	}
	return &line{}
}

func (g *grant) rollKeys() []rollKey {
	keys := []rollKey{{fence: g.fence}, {owner: g.owner}}
	if g.owner == "" {
		return keys[:1]
	}
	return keys
}

func (r *roll) add(g *grant) {
	places := &[2]place{{grant: g}, {grant: g}}
	r.places.put(g, places)
	for i, key := range g.rollKeys() {
		if r.lines.items[key] == nil {
			r.lines.put(key, &line{})
		}
		r.lines.items[key].insert(&places[i], nil)
	}
}

func (r *roll) remove(g *grant) {
	places := r.places.items[g]
	r.places.remove(g)
	for i, key := range g.rollKeys() {
		same := r.lines.items[key]
		if same.remove(&places[i]); same.size == 0 {
			r.lines.remove(key)
		}
	}
}
