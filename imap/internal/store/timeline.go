package store

// The timeline is a binary heap of refs. container/heap would box each of them.

func (s *shelf) nextWake() int64 {
	if s == nil || len(s.timeline) == 0 {
		return Never
	}
	return s.firstWake
}

// schedule sets when to look at a node. Never takes it off the timeline.
func (s *shelf) schedule(i ref, wake int64) {
	n := &s.nodes[i]
	slot := n.slot
	n.wake = wake
	switch {
	case wake != Never && slot == none:
		s.timeline = push(s.arena.memory, s.timeline, i)
		s.sift(i, ref(len(s.timeline)-1))
	case wake != Never:
		s.sift(i, slot)
	case slot != none:
		last := s.timeline[len(s.timeline)-1]
		s.timeline, n.slot = pop(s.arena.memory, s.timeline), none
		if last != i {
			s.sift(last, slot)
		}
	}
	if len(s.timeline) > 0 {
		s.firstWake = s.nodes[s.timeline[0]].wake
	}
}

// sift puts node i in its place, starting from an empty slot.
func (s *shelf) sift(i, slot ref) {
	wake := s.nodes[i].wake
	wakeAt := func(slot ref) int64 { return s.nodes[s.timeline[slot]].wake }
	fillFrom := func(from ref) {
		moved := s.timeline[from]
		s.timeline[slot], s.nodes[moved].slot = moved, slot
		slot = from
	}
	for slot > 0 && wakeAt((slot-1)/2) > wake {
		fillFrom((slot - 1) / 2)
	}
	for size := ref(len(s.timeline)); 2*slot+1 < size; {
		child := 2*slot + 1
		if child+1 < size && wakeAt(child+1) < wakeAt(child) {
			child++
		}
		if wakeAt(child) >= wake {
			break
		}
		fillFrom(child)
	}
	s.timeline[slot], s.nodes[i].slot = i, slot
}
