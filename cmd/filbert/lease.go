package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/filbertgrid/filbert/internal/admin"
	"github.com/filbertgrid/filbert/internal/base"
)

const retryPause = 50 * time.Millisecond

// lease is a fixed lease that this process keeps renewing, through whichever
// member answers, so it outlasts a deploy of them all. Its time is counted on
// this process's clock from when it last asked, which errs on the safe side.
// In tenths of its length: renew after 1, give up and send SIGTERM after 7,
// SIGKILL after 9. The grid frees it after 10 at the earliest.
type lease struct {
	admin.Renewal
	client *admin.Client
	asked  time.Time
}

func (l *lease) tenths(n time.Duration) time.Duration { return l.Lease / 10 * n }
func (l *lease) grace() time.Duration                 { return l.tenths(2) }
func (l *lease) killAt() time.Time                    { return l.asked.Add(l.tenths(9)) }

// acquire waits for the lock, without end if wait is nil.
func acquire(ctx context.Context, g *globals, client *admin.Client, claim admin.Claim, wait *time.Duration) (*lease, error) {
	host, _ := os.Hostname()
	for began := time.Now(); ; time.Sleep(retryPause) {
		if err := learnMembers(ctx, client, g.Timeout); err != nil {
			return nil, err
		}
		// One owner may lock twice, so no two attempts share a name.
		claim.Owner = admin.Text(fmt.Sprintf("%s/%d/%.8s", host, os.Getpid(), rand.Text()))
		if claim.MaxWait = -1; wait != nil {
			claim.MaxWait = max(*wait-time.Since(began), 0)
		}
		fence, err := client.Acquire(ctx, claim)
		if errors.Is(err, base.ErrClosed) || errors.Is(err, base.ErrUnknownOutcome) {
			client.Close() // its member has gone: queue again through another
			continue
		}
		if err != nil {
			return nil, err
		}
		// When in the wait the grant was made is unknown, so a renewal starts the count.
		l := &lease{admin.Renewal{Lock: claim.Lock, Fence: fence, Lease: claim.Lease}, client, time.Now()}
		return l, l.renew(ctx)
	}
}

// learnMembers tells the client whom else it can turn to.
func learnMembers(ctx context.Context, client *admin.Client, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := client.Report(ctx)
	return err
}

// keep renews the lease until ctx ends, or says why it could not.
func (l *lease) keep(ctx context.Context, renewed func(killAt time.Time)) error {
	survey := time.NewTicker(l.Lease)
	defer survey.Stop()
	renewal := time.NewTicker(l.tenths(1))
	defer renewal.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-survey.C:
			go func() { _ = learnMembers(ctx, l.client, l.Lease) }() // on failure, the old list stays
		case <-renewal.C:
			if err := l.renew(ctx); err == nil {
				renewed(l.killAt())
			} else if ctx.Err() == nil {
				return err
			}
		}
	}
}

func (l *lease) renew(ctx context.Context) error {
	ctx, cancel := context.WithDeadline(ctx, l.asked.Add(l.tenths(7)))
	defer cancel()
	return l.insist(ctx, func(ctx context.Context) error {
		asked := time.Now()
		err := l.client.Renew(ctx, l.Renewal)
		if err == nil {
			l.asked = asked
		}
		return err
	})
}

// release gives ErrNotHeld if the lease had ended some other way.
func (l *lease) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.tenths(7))
	defer cancel()
	maybeDone := false
	return l.insist(ctx, func(ctx context.Context) error {
		err := l.client.Unlock(ctx, l.Grant)
		if maybeDone && errors.Is(err, base.ErrNotHeld) {
			return nil
		}
		maybeDone = maybeDone || errors.Is(err, base.ErrUnknownOutcome)
		return err
	})
}

// insist tries one member after another until the grid has said yes or no.
func (l *lease) insist(ctx context.Context, try func(context.Context) error) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, l.tenths(2))
		err := try(attempt)
		cancel()
		if err == nil || errors.Is(err, base.ErrNotHeld) || ctx.Err() != nil {
			return err
		}
		l.client.Close()
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryPause):
		}
	}
}
