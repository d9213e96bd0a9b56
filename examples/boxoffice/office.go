package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

const (
	couponStock  = 50
	untilTheShow = 30 * 24 * time.Hour
)

// office is the sale's rules. It keeps no state of its own, so any instance can
// serve any request, and every method is safe to repeat on another.
type office struct {
	node     *grid.Node
	seats    *grid.Holds
	coupons  *grid.Counter
	ledger   *ledger
	holdTime time.Duration
}

func openOffice(ctx context.Context, node *grid.Node, ledger *ledger, holdTime time.Duration) (*office, error) {
	o := &office{node, node.Holds("seats"), node.Counter("coupons"), ledger, holdTime}
	// Instances start together, and PostgreSQL does not let two create one table.
	err := node.FencedLock("setup").Do(ctx, func(ctx context.Context, _ grid.Fence) error {
		if err := ledger.create(ctx); err != nil {
			return fmt.Errorf("preparing the database: %w", err)
		}
		return o.restore(ctx)
	})
	if err != nil {
		return nil, err
	}
	_, err = o.seats.Map().Consume(ctx, "waitlist", o.offerToWaitlist, grid.Kinds(grid.Expired, grid.Removed))
	return o, err
}

// restore tells the grid what the database has sold: a new grid starts empty.
func (o *office) restore(ctx context.Context) error {
	sales, err := o.ledger.sales(ctx)
	if err != nil {
		return err
	}
	// Init leaves a counter that exists alone, so a deploy does not restock it.
	if _, err := o.coupons.Init(ctx, couponStock); err != nil {
		return err
	}
	for _, sale := range sales {
		_, err := o.seats.Take(ctx, sale.user, o.holdTime, sale.seat)
		if err == nil {
			err = o.seats.Confirm(ctx, sale.user, []string{sale.seat}, untilTheShow,
				func(context.Context, grid.Hold) error { return nil })
		}
		if sale.coupon {
			_, couponErr := o.coupons.TakeOnce(ctx, sale.user, 1)
			err = errors.Join(err, couponErr)
		}
		// Whoever holds a sold seat is refused by the database, and restores it then.
		if err != nil && !errors.Is(err, grid.ErrLocked) {
			return err
		}
	}
	return nil
}

// pick makes seats the user's selection. Changing it does not restart the countdown.
func (o *office) pick(ctx context.Context, user string, seats []string) error {
	_, err := o.seats.Replace(ctx, user, o.holdTime, seats...)
	return err
}

// pay books the seats. They cannot expire meanwhile, and a double click books once.
func (o *office) pay(ctx context.Context, user string, seats []string, coupon bool) error {
	err := o.seats.Confirm(ctx, user, seats, untilTheShow, func(ctx context.Context, hold grid.Hold) error {
		if coupon {
			// This sets one aside for the user, however often they ask. The ledger lets them spend it once.
			if _, err := o.coupons.TakeOnce(ctx, user, 1); err != nil {
				return err
			}
		}
		// A real service charges here, with the user, hold.Fence and hold.Keys as the idempotency key.
		return o.ledger.book(ctx, hold, coupon)
	})
	if errors.Is(err, errSold) {
		// An instance died between a booking and its confirmation, and the grid freed the seat.
		return errors.Join(err, o.seats.Release(ctx, user), o.restore(ctx))
	}
	return err
}

// offerToWaitlist holds a seat that has come free for whoever has waited longest.
// One instance gets each event, at least once; an error brings it again.
func (o *office) offerToWaitlist(ctx context.Context, e grid.Event[grid.Claim]) error {
	candidates := []string{e.Key}
	if e.Kind == grid.Gap {
		candidates = allSeats
	}
	return o.node.FencedLock("waitlist").Do(ctx, func(ctx context.Context, _ grid.Fence) error {
		for _, seat := range candidates {
			user, err := o.ledger.firstWaiting(ctx)
			if user == "" || err != nil {
				return err
			}
			if _, err = o.seats.Take(ctx, user, o.holdTime, seat); err == nil {
				err = o.ledger.stopWaiting(ctx, user)
			}
			if err != nil && !errors.Is(err, grid.ErrLocked) {
				return err
			}
		}
		return nil
	})
}
