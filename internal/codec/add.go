package codec

import (
	"fmt"

	"github.com/filbertgrid/filbert/internal/base"
)

// Add adds delta to the whole number that old holds, or to 0 if none was found.
// It runs for other members' calls, where a panic in a user's Codec would have
// no caller to go to, so it turns one into an error.
func Add(c Codec, old []byte, found bool, delta int64) (value []byte, sum int64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the map's Codec panicked: %v", cause)
		}
	}()
	var n int64
	if found {
		if n, err = Decode[int64](c, old); err != nil {
			return nil, 0, fmt.Errorf("only a whole number can be added to: %w", err)
		}
	}
	if sum = n + delta; (sum < n) != (delta < 0) {
		return nil, 0, fmt.Errorf("%w: adding %d to %d overflows an int64", base.ErrTooLarge, delta, n)
	}
	value, err = Marshal(c, sum)
	return value, sum, err
}
