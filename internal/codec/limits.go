package codec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/filbertgrid/filbert/internal/base"
)

var (
	errTooLong = fmt.Errorf("%w: the encoded value has over %d MiB; split it over several keys",
		base.ErrTooLarge, base.MaxValueBytes>>20)
	errTooDeep = fmt.Errorf("%w: the value has a cycle, or over %d levels of nesting",
		base.ErrTooLarge, base.MaxNesting)
	errMalformed = errors.New("the stored bytes are not MessagePack; use the same Codec for this map on every member")
)

// maxHops bounds the pointers on one path through a value. They add no level
// of nesting, so a cycle of pointers alone needs a count of its own.
const maxHops = 10 * base.MaxNesting

// depth is how far into a value a walk has gone. It is passed by value, so it
// unwinds by itself.
type depth struct{ levels, hops int32 }

// nest steps into a list, a map or a struct.
func (d depth) nest() (depth, error) {
	if d.levels++; d.levels > base.MaxNesting {
		return d, errTooDeep
	}
	return d, nil
}

// hop steps through a pointer or an interface.
func (d depth) hop() (depth, error) {
	if d.hops++; d.hops > maxHops {
		return d, errTooDeep
	}
	return d, nil
}

// pathError says where in a value a fault lies.
type pathError struct {
	steps []string // innermost first
	cause error
}

// within adds the step that led to err, such as ".Name" or "[3]".
func within(step string, err error) error {
	path, ok := err.(*pathError) //nolint:errorlint // One that a user's method has wrapped is another value's path.
	if !ok {
		path = &pathError{cause: err}
	}
	path.steps = append(path.steps, step)
	return path
}

func atIndex(i int, err error) error { return within(fmt.Sprintf("[%d]", i), err) }

func atKey(key any, err error) error {
	if text, ok := key.(string); ok {
		return within(fmt.Sprintf("[%.32q]", text), err)
	}
	return within("[key]", err)
}

func (e *pathError) Error() string {
	const shown = 8
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > shown {
		steps = append(steps[:shown], "...")
	}
	return fmt.Sprintf("at %s: %v", strings.Join(steps, ""), e.cause)
}

func (e *pathError) Unwrap() error { return e.cause }
