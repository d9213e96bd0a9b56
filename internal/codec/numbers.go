package codec

import (
	"fmt"
	"math"
	"reflect"
)

// A number can be read as any numeric type that holds it exactly.

// number is a stored number, in the field that its token names.
type number struct {
	token token
	int   int64
	uint  uint64 // only above the range of int64
	float float64
}

func (d *decoder) number(wanted reflect.Kind) (n number, err error) {
	switch n.token = d.peek(); n.token {
	case tokenInt:
		n.int, err = d.tokens.DecodeInt64()
	case tokenUint64:
		if n.uint, err = d.tokens.DecodeUint64(); n.uint <= math.MaxInt64 {
			n = number{token: tokenInt, int: int64(n.uint)}
		}
	case tokenFloat:
		n.float, err = d.tokens.DecodeFloat64()
	default:
		return n, d.mismatch(wanted.String())
	}
	return n, malformedIf(err)
}

func (n number) untyped() any {
	switch n.token {
	case tokenInt:
		return n.int
	case tokenUint64:
		return n.uint
	default:
		return n.float
	}
}

func (n number) misfit(wanted reflect.Kind) error {
	return fmt.Errorf("the stored number %v does not fit %s", n.untyped(), wanted)
}

// int reads an integer for a type of that kind and size in bits.
func (d *decoder) int(wanted reflect.Kind, bits int) (int64, error) {
	n, err := d.number(wanted)
	if err != nil {
		return 0, err
	}
	i, exact := n.int, n.token == tokenInt
	if n.token == tokenFloat && n.float >= -(1<<63) && n.float < 1<<63 {
		i = int64(n.float)
		exact = float64(i) == n.float
	}
	if spare := 64 - bits; !exact || i<<spare>>spare != i {
		return 0, n.misfit(wanted)
	}
	return i, nil
}

func (d *decoder) uint(wanted reflect.Kind, bits int) (uint64, error) {
	n, err := d.number(wanted)
	if err != nil {
		return 0, err
	}
	u, exact := n.uint, n.token == tokenUint64
	switch {
	case n.token == tokenInt:
		u, exact = uint64(n.int), n.int >= 0
	case n.token == tokenFloat && n.float >= 0 && n.float < 1<<64:
		u = uint64(n.float)
		exact = float64(u) == n.float
	}
	if !exact || u>>bits != 0 {
		return 0, n.misfit(wanted)
	}
	return u, nil
}

func (d *decoder) float(wanted reflect.Kind) (float64, error) {
	n, err := d.number(wanted)
	if err != nil {
		return 0, err
	}
	f, exact := n.float, true
	switch n.token {
	case tokenInt:
		f = float64(n.int)
		exact = f < 1<<63 && int64(f) == n.int
	case tokenUint64:
		f = float64(n.uint)
		exact = f < 1<<64 && uint64(f) == n.uint
	default:
	}
	if !exact || wanted == reflect.Float32 && float64(float32(f)) != f && !math.IsNaN(f) {
		return 0, n.misfit(wanted)
	}
	return f, nil
}
