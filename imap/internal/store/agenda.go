package store

import "container/heap"

// agenda is a heap of the maps that have an entry which can come due, so that
// expiry takes no longer where there are many maps.
type agenda []*mapPart

// appointment is a map's place in the agenda.
type appointment struct {
	wake   int64 // none of its entries is due before this
	slot   int
	listed bool
}

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].wake < a[j].wake }

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].slot, a[j].slot = i, j
}

func (a *agenda) Push(item any) {
	m := item.(*mapPart)
	m.slot, m.listed = len(*a), true
	*a = append(*a, m)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	m := (*a)[last]
	m.listed, (*a)[last], *a = false, nil, (*a)[:last]
	return m
}

// reschedule brings m's place in the agenda up to date.
func (s *Store) reschedule(m *mapPart) {
	wake := min(m.entries.nextWake(), s.nextIdle(m))
	switch {
	case wake == Never && m.listed:
		heap.Remove(&s.agenda, m.slot)
	case wake == Never:
	case !m.listed:
		m.wake = wake
		heap.Push(&s.agenda, m)
	case wake != m.wake:
		m.wake = wake
		heap.Fix(&s.agenda, m.slot)
	}
}
