package store

// recency lists a shelf's plain entries in order of use. The methods that keep
// it in step with the shelf do nothing on a nil one.
type recency struct {
	uses           []use // by ref
	oldest, newest ref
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
	r.unlist(i)
	r.uses[i] = use{older: r.newest, newer: none, at: now, turn: turn}
	*r.after(r.newest) = i
	r.newest = i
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
