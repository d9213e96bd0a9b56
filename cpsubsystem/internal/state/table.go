package state

import "maps"

// table is a map that gives its memory back, which Go's own never does.
type table[K comparable, V any] struct {
	items map[K]V
	peak  int
}

func (t *table[K, V]) put(key K, value V) {
	if t.items == nil {
		t.items = map[K]V{}
	}
	t.items[key] = value
	t.peak = max(t.peak, len(t.items))
}

func (t *table[K, V]) remove(key K) {
	delete(t.items, key)
	if sparse(len(t.items), t.peak) {
		smaller := make(map[K]V, len(t.items))
		maps.Copy(smaller, t.items)
		t.items, t.peak = smaller, len(smaller)
	}
}

// sparse reports whether a collection has shrunk so far below its peak that
// copying it is worth the time.
func sparse(size, peak int) bool { return peak > 4096 && size < peak/8 }

// spares keeps some ended items for use again, which spares the collector of
// the host's heap.
type spares[T any] []*T

func (s *spares[T]) keep(item *T) {
	const most = 1024
	if len(*s) < most {
		var empty T
		*item, *s = empty, append(*s, item)
	}
}

func (s *spares[T]) take() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	item := (*s)[last]
	*s = (*s)[:last]
	return item
}

// line is a list of grants in the order they joined it.
type line struct {
	first, last *place
	size        int
}

// place is where a grant stands in a line.
type place struct {
	grant      *grant
	lock       *lock // if it is a lock's line
	prev, next *place
}

// insert puts p before next, or last if next is nil.
func (l *line) insert(p, next *place) {
	p.next = next
	if next == nil {
		p.prev, l.last = l.last, p
	} else {
		p.prev, next.prev = next.prev, p
	}
	if p.prev == nil {
		l.first = p
	} else {
		p.prev.next = p
	}
	l.size++
}

func (l *line) remove(p *place) {
	if p.prev == nil {
		l.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		l.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.prev, p.next = nil, nil
	l.size--
}

// where returns the grants in the line that match, in order.
func (l *line) where(matches func(*grant) bool) []*grant {
	var grants []*grant
	for p := l.first; p != nil; p = p.next {
		if matches(p.grant) {
			grants = append(grants, p.grant)
		}
	}
	return grants
}

// latest returns the last grant in the line that matches, or nil.
func (l *line) latest(matches func(*grant) bool) *grant {
	for p := l.last; p != nil; p = p.prev {
		if matches(p.grant) {
			return p.grant
		}
	}
	return nil
}
