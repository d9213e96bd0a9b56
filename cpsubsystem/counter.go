package cpsubsystem

import (
	"context"
	"fmt"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// Counter is a named number in the group. One that does not exist reads as 0.
type Counter struct {
	client *client
	name   string
}

// Counter returns the counter of that name.
func (e *Engine) Counter(name string) Counter { return Counter{e.client, name} }

// Init creates the counter with v, unless it exists.
func (c Counter) Init(ctx context.Context, v int64) (created bool, err error) {
	_, created, err = c.run(ctx, &state.Command{Op: state.OpCounterInit, Amount: v})
	return created, err
}

// Get reads the counter.
func (c Counter) Get(ctx context.Context) (int64, error) {
	return c.value(ctx, &state.Command{Op: state.OpCounterGet})
}

// Set makes it v.
func (c Counter) Set(ctx context.Context, v int64) error {
	_, err := c.value(ctx, &state.Command{Op: state.OpCounterSet, Amount: v})
	return err
}

// Add adds delta and returns the sum.
func (c Counter) Add(ctx context.Context, delta int64) (int64, error) {
	return c.value(ctx, &state.Command{Op: state.OpCounterAdd, Amount: delta})
}

// Take subtracts n if there is that much, and returns what is left.
func (c Counter) Take(ctx context.Context, n int64) (int64, error) {
	return c.take(ctx, &state.Command{Op: state.OpCounterTake, Amount: n})
}

// TakeOnce is Take, at most once for each id.
func (c Counter) TakeOnce(ctx context.Context, id string, n int64) (int64, error) {
	if id == "" {
		return 0, fmt.Errorf("filbert: TakeOnce from counter %.64q needs an id, such as that of a user or an order", c.name)
	}
	if err := base.CheckName("id", id); err != nil {
		return 0, err
	}
	return c.take(ctx, &state.Command{Op: state.OpCounterTakeOnce, Owner: id, Amount: n})
}

// CompareAndSet makes it next if it is old.
func (c Counter) CompareAndSet(ctx context.Context, old, next int64) (bool, error) {
	_, swapped, err := c.run(ctx, &state.Command{Op: state.OpCounterSwap, Expected: old, Amount: next})
	return swapped, err
}

// Delete removes the counter and the ids of TakeOnce.
func (c Counter) Delete(ctx context.Context) error {
	_, err := c.value(ctx, &state.Command{Op: state.OpCounterDelete})
	return err
}

func (c Counter) take(ctx context.Context, cmd *state.Command) (int64, error) {
	if cmd.Amount < 0 {
		return 0, fmt.Errorf("filbert: cannot take %d from counter %.64q; use Add to put stock back", cmd.Amount, c.name)
	}
	return c.value(ctx, cmd)
}

func (c Counter) value(ctx context.Context, cmd *state.Command) (int64, error) {
	value, _, err := c.run(ctx, cmd)
	return value, err
}

func (c Counter) run(ctx context.Context, cmd *state.Command) (value int64, changed bool, err error) {
	if err := base.CheckName("counter", c.name); err != nil {
		return 0, false, err
	}
	cmd.Names = []string{c.name}
	r, err := c.client.do(ctx, cmd)
	switch {
	case err != nil:
	case r.Status == state.OK || r.Status == state.Unchanged:
		return r.Value, r.Status == state.OK, nil
	case r.Status == state.Exhausted:
		err = fmt.Errorf("%w: %d asked for, %d left", base.ErrExhausted, cmd.Amount, r.Value)
	case r.Status == state.Overflow:
		err = fmt.Errorf("%w: %d plus %d does not fit an int64", base.ErrTooLarge, r.Value, cmd.Amount)
	case r.Status == state.OtherAmount:
		err = fmt.Errorf("%w: id %q has already taken %d, not %d", base.ErrConflict, cmd.Owner, r.Value, cmd.Amount)
	default:
		err = generalRefusal(r.Status)
	}
	return 0, false, about(err, quoted("counter", cmd.Names))
}
