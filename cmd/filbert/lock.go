package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/job"
	"github.com/filbertgrid/filbert/internal/admin"
	"github.com/filbertgrid/filbert/internal/base"
)

const minLease = time.Second

type lockCmd struct {
	Lock    admin.Text     `arg:"" help:"The lock's name."`
	Command []string       `arg:"" sep:"none" help:"The command and its arguments, after --."`
	Wait    *time.Duration `env:"FILBERT_LOCK_WAIT" placeholder:"DURATION" help:"Give up after this long, with status 75; 0 does not wait. Default: no limit."`
	Lease   time.Duration  `default:"10s" help:"How long the lock outlives this process, should it be killed or cut off."`
}

func (lockCmd) Help() string {
	return `Like flock, for a cluster:

    filbert lock nightly -- ./backup.sh

The command gets the lock's fence in $FILBERT_FENCE, and its exit status is passed on. ` +
		`If the lease is lost the command is stopped, and the status is 76. If filbert is killed, the command dies with it.`
}

func (c lockCmd) Validate() error {
	if c.Lease < minLease {
		return fmt.Errorf("--lease must be %v or more", minLease)
	}
	if c.Wait != nil && *c.Wait < 0 {
		return errors.New("--wait cannot be negative; leave it out to wait without a limit")
	}
	return nil
}

func (c lockCmd) Run(ctx context.Context, g *globals) error {
	client, err := g.client()
	if errors.As(err, new(exitError)) {
		return err
	} else if err != nil {
		return exitError{exitLockFailed, err} // status 1 would pass for the command's
	}
	// Before the wait, which may be long.
	if _, err := exec.LookPath(c.Command[0]); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{exitNoCommand, err}
	} else if err != nil {
		return exitError{exitCannotRun, err}
	}
	held, err := acquire(ctx, g, client, admin.Claim{Lock: c.Lock, Lease: c.Lease}, c.Wait)
	if errors.Is(err, base.ErrLocked) {
		return exitError{exitBusy, err}
	} else if err != nil {
		return exitError{exitLockFailed, err}
	}

	status, err := c.runUnder(ctx, held)
	if status == exitLeaseLost && err != nil {
		return exitError{status, err}
	}
	switch releaseErr := held.release(ctx); {
	case errors.Is(releaseErr, base.ErrNotHeld):
		return exitError{exitLeaseLost, fmt.Errorf("lock %q was lost before the command ended", c.Lock)}
	case releaseErr != nil:
		complain(fmt.Errorf("lock %q will free itself within %v, as unlocking it failed: %w", c.Lock, c.Lease, releaseErr))
	}
	return exitError{status, err}
}

func (c lockCmd) runUnder(ctx context.Context, held *lease) (status int, err error) {
	command := exec.CommandContext(ctx, c.Command[0], c.Command[1:]...)
	command.Env = append(os.Environ(), fmt.Sprint("FILBERT_FENCE=", held.Fence))
	running, err := job.Start(command, []string{"guard"}, held.killAt(), held.grace())
	if err != nil {
		return exitCannotRun, err
	}
	ctx, done := context.WithCancel(ctx)
	defer done()
	lost := make(chan error, 1)
	go func() {
		err := held.keep(ctx, running.AllowUntil)
		if err != nil {
			running.Stop()
		}
		lost <- err
	}()
	status = running.Wait()
	done()
	if err := <-lost; err != nil {
		return exitLeaseLost, fmt.Errorf("lost lock %q, so the command was stopped: %w", c.Lock, err)
	}
	return status, nil
}

// guardCmd is the second process of `lock`; see package job.
type guardCmd struct{}

func (guardCmd) Run() error { return job.Guard() }
