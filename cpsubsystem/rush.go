package cpsubsystem

import (
	"slices"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
)

// In a rush nearly every Take is refused, and a refusal changes nothing, so it
// need not be in the log. While that lasts, a Take stays behind when its frame
// leaves. Once this member's own copy has applied that frame, it is at least as
// new as the call, and can refuse it as the group would. A Take that it does
// not refuse goes with the next frame.

// rushRefusals is how many Takes of one frame must be refused, and more than
// half of them, before the extra round for the others pays.
const rushRefusals = 16

// wish is what a Take asks for. keys is its caller's, so it may be read only
// while that waits.
type wish struct {
	mapName, holder string
	keys            []string
}

// staysBehind reports whether k waits for the frame that is leaving.
func (c *client) staysBehind(k *call) bool {
	if !c.rush || k.op != state.OpTake || k.screened {
		return false
	}
	k.screened, c.flight.behind = true, append(c.flight.behind, k)
	return true
}

// screen refuses the Takes that stayed behind the answered frame, if own has
// applied all of it, and decides whether the rush goes on. A call that was left
// over may be the one that frees their keys.
func (c *client) screen(own *replica, answered int) {
	if own == nil || answered < len(c.flight.calls) {
		c.rush = false
		return
	}
	takes, refused := len(c.flight.behind), 0
	if takes > 0 {
		own.mu.Lock()
		c.flight.behind = slices.DeleteFunc(c.flight.behind, func(k *call) bool { return !k.gone && c.refuse(k, own.machine) })
		own.mu.Unlock()
		refused = takes - len(c.flight.behind)
	}
	for _, k := range c.flight.calls {
		if k.op == state.OpTake && !k.screened {
			if takes++; k.reply.Status == state.Locked {
				refused++
			}
		}
	}
	if takes > 0 {
		c.rush = refused >= rushRefusals && refused > takes/2
	}
}

func (c *client) refuse(k *call, m *state.Machine) bool {
	taken := m.InTheWay(k.wish.mapName, k.wish.holder, k.wish.keys)
	if len(taken) > 0 {
		k.reply.Status, k.reply.Names = state.Locked, taken
		c.finish(k)
	}
	return len(taken) > 0
}
