package store

import (
	"cmp"
	"slices"
)

// recency lists a shelf's plain entries in order of use. The methods that keep
// it in step with the shelf do nothing on a nil one.
type recency struct {
	uses           []use // by ref
	oldest, newest ref
	unsorted       bool // a use was listed behind a later one
}

type use struct {
	older, newer ref
	at           int64
	turn         uint64 // orders uses across partitions; zero if not listed
	read         bool
}

func (r *recency) add(m *memory) {
	if r != nil {
		r.uses = push(m, r.uses, use{})
	}
}

// remove moves the last ref to i, as the shelf does.
func (r *recency) remove(m *memory, i ref) {
	if r == nil {
		return
	}
	r.unlist(i)
	last := len(r.uses) - 1
	if u := r.uses[last]; u.turn != 0 {
		r.uses[i] = u
		*r.after(u.older), *r.before(u.newer) = i, i
	}
	r.uses = pop(m, r.uses)
}

func (r *recency) touch(i ref, now int64, turn uint64) {
	if r.unlist(i); r.newest != none && now < r.uses[r.newest].at {
		r.unsorted = true
	}
	r.uses[i] = use{older: r.newest, newer: none, at: now, turn: turn}
	*r.after(r.newest) = i
	r.newest = i
}

// sort lists the entries by the time of their use. Each takes the turn of its new place.
func (r *recency) sort() {
	if !r.unsorted {
		return
	}
	order, turns := make([]ref, 0, len(r.uses)), make([]uint64, 0, len(r.uses))
	for i := r.oldest; i != none; i = r.uses[i].newer {
		order, turns = append(order, i), append(turns, r.uses[i].turn)
	}
	slices.SortFunc(order, func(a, b ref) int {
		return cmp.Or(cmp.Compare(r.uses[a].at, r.uses[b].at), cmp.Compare(r.uses[a].turn, r.uses[b].turn))
	})
	for place, i := range order {
		last := r.uses[i]
		r.touch(i, last.at, turns[place])
		r.uses[i].read = last.read
	}
	r.unsorted = false
}

func (r *recency) unlist(i ref) {
	if u := r.uses[i]; u.turn != 0 {
		*r.after(u.older), *r.before(u.newer) = u.newer, u.older
		r.uses[i] = use{}
	}
}

func (r *recency) after(i ref) *ref {
	if i == none {
		return &r.oldest
	}
	return &r.uses[i].newer
}

func (r *recency) before(i ref) *ref {
	if i == none {
		return &r.newest
	}
	return &r.uses[i].older
}
