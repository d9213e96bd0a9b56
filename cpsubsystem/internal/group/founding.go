package group

import (
	"hash/fnv"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
)

// chooseGroup founds a group, joins one, or leaves one that has lost to another.
func (s *steward) chooseGroup(now time.Time) {
	self, c := s.look()
	if self.Group == 0 && len(s.view.Founders) > 0 && s.found(takeCensus(s.view.Founders), s.view.Founders[0].Since) {
		return
	}
	_, rivalled := c.rival(self.Group)
	outranked := s.tenure.outranked.read(rivalled && c.leader(self.Group).id == 0, now)
	if lineage, move := groupToJoin(self, c, outranked); move {
		s.join(lineage, c)
		return
	}
	if self.Group != 0 {
		return
	}
	s.tenure.heir = s.tenure.vigil.watch(c, s.cfg.Members.Gone)
	oldest := slices.IndexFunc(c, func(p peer) bool { return p.fit() && (p.Heir || p.id == self.id) })
	if s.tenure.heir && oldest >= 0 && c[oldest].id == self.id {
		s.cfg.Logger.Warn("filbert: every member that kept the locks is gone; starting with none")
		s.found(census{self}, s.cfg.Wall().UnixMicro())
	}
}

// found starts an empty group, unless a founder has brought one in its DataDir.
// Every founder works out the same group from the same list.
func (s *steward) found(founders census, born int64) bool {
	if len(founders) == 0 || len(founders.in(0)) < len(founders) {
		return false
	}
	name := fnv.New64a()
	var seats []seat
	for _, p := range founders {
		_, _ = name.Write([]byte(p.Seat))
		seats = append(seats, p.Seat)
	}
	identity := store.Identity{Group: name.Sum64() | 1, Born: born, Seat: s.identity.Seat}
	if voters := seats[:votersFor(len(seats))]; slices.Contains(voters, identity.Seat) {
		s.enter(store.NewSeededCopy(identity, voters, s.cfg.NewMachine(0).Snapshot()))
	} else {
		s.enter(store.NewCopy(identity))
	}
	return true
}

func (s *steward) join(lineage store.Lineage, c census) {
	identity := store.Identity{Lineage: lineage, Seat: s.identity.Seat}
	if old := s.identity.Lineage; old.Group != 0 {
		if old.Born != lineage.Born || old.Generation >= lineage.Generation {
			s.cfg.Logger.Warn("filbert: this member's locks were kept apart from the rest of the grid; " +
				"it gives them up, with their holds and counters, for those of the others")
		}
		// A copy that cannot be read has granted nothing since it was loaded.
		m, _ := s.keeper.drain()
		identity.Seat, identity.Floor = newSeat(), max(m.Fence(), c.floor())
	}
	s.enter(store.NewCopy(identity))
}

func (s *steward) enter(c *store.Copy) {
	s.keeper.replace(c)
	s.identity, s.tenure = c.Identity(), tenure{}
}
