package group

import (
	"errors"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/raftrpc"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
)

// A disk that has failed is tried again after this long.
const diskRetry = 2 * time.Second

var errTwin = errors.New("this member's DataDir is a copy of another live member's; give it an empty one")

// keeper has this member's copy, and a replica running on it whenever it can.
type keeper struct {
	cfg  Config
	port *raftrpc.Port
	poke func()
	dir  *store.Dir // nil without DataDir

	copy     *store.Copy // nil until the member is in a group
	saved    bool        // dir keeps copy
	replica  *replica
	fault    error
	failedAt time.Time
}

func newKeeper(cfg Config, poke func()) (*keeper, error) {
	k := &keeper{cfg: cfg, poke: poke}
	if cfg.DataDir != "" {
		var err error
		k.dir, k.copy, err = store.OpenDir(cfg.DataDir, cfg.Grid, func(c *store.Copy) error { return replay(c, cfg.NewMachine(0)) })
		if err != nil {
			return nil, err
		}
		k.saved = true
	}
	k.port = raftrpc.NewPort(cfg.Transport)
	return k, nil
}

// tend stops the replica while it is unsafe to run, and starts it when it is not.
func (k *keeper) tend(twin bool, now time.Time) {
	switch {
	case k.copy == nil:
	case twin:
		k.stop()
		k.fault = errTwin
	case k.replica != nil:
		if err := k.copy.Err(); err != nil {
			k.fail(err, now)
		}
	case now.Sub(k.failedAt) >= diskRetry:
		if err := k.start(); err != nil {
			k.fail(err, now)
		}
	}
}

func (k *keeper) start() (err error) {
	if k.dir != nil && !k.saved {
		if err = k.dir.Keep(k.copy); err != nil {
			return err
		}
		k.saved = true
	}
	m := k.cfg.NewMachine(ID(k.copy.Identity().Group))
	if k.replica, err = startReplica(k.copy, k.port, m, k.cfg.Logger, k.poke); err == nil {
		k.fault = nil
	}
	return err
}

func (k *keeper) fail(err error, now time.Time) {
	k.stop()
	if k.fault == nil {
		k.cfg.Logger.Error("filbert: cannot write to DataDir; this member does not vote until it can", "dir", k.cfg.DataDir, "error", err)
	}
	k.saved, k.failedAt = false, now
	k.fault = fmt.Errorf("this member cannot write to its DataDir %q: %w", k.cfg.DataDir, err)
}

func (k *keeper) stop() {
	if k.replica != nil {
		k.replica.stop()
		k.replica = nil
	}
}

// drain stops the replica, and returns a machine with all that the copy holds.
func (k *keeper) drain() (Machine, error) {
	k.stop()
	m := k.cfg.NewMachine(0)
	if k.copy == nil {
		return m, nil
	}
	return m, replay(k.copy, m)
}

// replace gives up the copy for c.
func (k *keeper) replace(c *store.Copy) {
	k.stop()
	k.copy, k.saved, k.failedAt = c, false, time.Time{}
}

func (k *keeper) close() {
	k.stop()
	if k.dir != nil {
		k.dir.Close()
	}
}
