package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/raftrpc"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	methodReseed = raftrpc.FreeMethods
	methodPing   = raftrpc.FreeMethods + 1

	recoveryPoll = 20 * time.Millisecond
	// A majority that is missing for less than this may only be slow to show in the view.
	recoverySettle = silenceLimit + 3*idleStep
)

var errHasMajority = fmt.Errorf("%w: the locks have a majority of their voters, so there is nothing to recover", base.ErrConflict)

// Recovery is what Recover did.
type Recovery struct {
	From    base.MemberID // the survivor whose copy was used; 0 if none had one
	Missing int           // voters of the old group that are gone
	Warning string        // what may have been lost, in plain words
}

type reseedRequest struct {
	group uint64
	done  chan error
}

// Recover replaces a group that has lost its majority with a new one, which
// starts from the most advanced copy in view. It refuses while there is a majority.
func (g *Group) Recover(ctx context.Context) (Recovery, error) {
	ctx, cancel := base.Patient(ctx)
	defer cancel()
	s, err := g.await(ctx, func(s *situation) bool {
		return s.beyondHelp(time.Now()) && s.knowsEveryCopy() || s.led() && g.reachesMajority(ctx, s)
	})
	if err != nil {
		return Recovery{}, fmt.Errorf("%w; nothing was recovered: %w", s.reasonToWait(), err)
	}
	if s.led() {
		return Recovery{}, errHasMajority
	}

	source, recovery := s.planRecovery()
	_, err = transport.CallJSON[struct{}](ctx, g.transport.Peer(source.id), methodReseed, source.Group)
	if errors.Is(err, transport.ErrNotSent) {
		return Recovery{}, unavailable("the survivor with the best copy of the locks has gone; try again")
	}
	if err != nil && !errors.Is(err, transport.ErrNoAnswer) {
		return Recovery{}, err
	}
	if _, err = g.await(ctx, func(next *situation) bool {
		return next.led() && next.self.Group != source.Group && next.fitVoters() >= next.wantedVoters()
	}); err != nil {
		return recovery, fmt.Errorf("%w: recovery has begun but not ended; see the status: %w", base.ErrUnknownOutcome, err)
	}
	return recovery, nil
}

func (g *Group) await(ctx context.Context, holds func(*situation) bool) (*situation, error) {
	for {
		s := g.board.situation.Load()
		if holds(s) {
			return s, nil
		}
		select {
		case <-time.After(recoveryPoll):
		case <-ctx.Done():
			return s, ctx.Err()
		case <-g.ctx.Done():
			return s, errClosed
		}
	}
}

// reachesMajority asks the voters, since the view lags behind their deaths.
func (g *Group) reachesMajority(ctx context.Context, s *situation) bool {
	needed := majority(len(s.voters))
	for _, voter := range s.census.present(s.voters) {
		if _, err := g.transport.Peer(voter.id).Call(ctx, methodPing); err == nil {
			if needed--; needed == 0 {
				return true
			}
		}
	}
	return false
}

// beyondHelp reports that waiting will bring no leader. That can be so with a
// majority in view, if the leader crashed halfway through a change of voters.
func (s *situation) beyondHelp(now time.Time) bool {
	patience := recoverySettle
	if s.hasMajority() {
		patience = 4 * raftTimeout
	}
	return len(s.census) > 0 && !s.led() && now.Sub(s.leaderless) >= patience
}

func (s *situation) reasonToWait() error {
	if len(s.census) == 0 {
		return s.err
	}
	return unavailable("it is too early to tell whether the voters will elect a leader")
}

// knowsEveryCopy reports whether each survivor's note has the end of its log. That
// of a leader who lost its majority has none until Raft has deposed it.
func (s *situation) knowsEveryCopy() bool {
	return s.survivors().all(func(p peer) bool { return p.Group == 0 || p.Orphan != nil })
}

// survivors are the members of the group that is to be recovered.
func (s *situation) survivors() census {
	lineage := s.self.Lineage
	for _, p := range s.census {
		if s.self.Group == 0 && p.Group != 0 && (lineage.Group == 0 || compareRank(p.Lineage, lineage) < 0) {
			lineage = p.Lineage
		}
	}
	return s.census.in(lineage.Group)
}

// planRecovery picks the survivor to start from.
func (s *situation) planRecovery() (source peer, recovery Recovery) {
	survivors := s.survivors()
	recovery.Missing = len(s.voters) - len(survivors.present(s.voters))
	if source = survivors.mostAdvanced(); source.id == 0 || source.Orphan.Index == 0 {
		recovery.Warning = "No survivor had a copy, so every lock, hold and counter is lost."
		return survivors[0], recovery
	}
	recovery.From = source.id
	recovery.Warning = "Changes to locks, holds and counters that had not reached " + cmp.Or(source.addr, "this member") +
		" are lost: those of the last moments, or more if it was cut off or had given up its vote. " +
		"Every lease has ended. Check counters and confirmed holds against your database."
	return source, recovery
}

func (g *Group) handleReseed(ctx context.Context, _ base.MemberID, group uint64) (struct{}, error) {
	request := reseedRequest{group, make(chan error, 1)}
	select {
	case g.mailbox.reseeds <- request:
		return struct{}{}, <-request.done
	case <-ctx.Done():
		return struct{}{}, ctx.Err()
	case <-g.ctx.Done():
		return struct{}{}, errClosed
	}
}

// reseed makes this member the only voter of a new group with the state of its
// copy. The others follow, since the new group outranks the old.
func (s *steward) reseed(group uint64) error {
	self, c := s.look()
	if _, rivalled := c.rival(self.Group); rivalled || self.Group != group || c.leader(group).id != 0 {
		return errHasMajority
	}
	if !self.fit() {
		return unavailable("the survivor with the best copy of the locks is stopping or cannot write to its DataDir")
	}
	m, err := s.keeper.drain()
	if err != nil {
		return fmt.Errorf("filbert: the best copy of the locks cannot be read: %w", err)
	}
	lineage := store.Lineage{Group: uint64(base.NewMemberID()), Born: self.Born, Generation: self.Generation + 1}
	if self.Group == 0 {
		lineage.Born = s.cfg.Wall().UnixMicro()
	}
	// Lost grants had fences from their leader's clock, which may be ahead of ours.
	unseen := base.Fence(s.tenure.leaderless.read(true, time.Now()).Microseconds())
	identity := store.Identity{Lineage: lineage, Seat: newSeat(), Floor: max(m.Fence()+unseen, c.floor())}
	s.enter(store.NewSeededCopy(identity, []seat{identity.Seat}, m.Snapshot()))
	s.cfg.Logger.Warn("filbert: recovering the locks from this member's copy, on an operator's command")
	return nil
}
