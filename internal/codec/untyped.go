package codec

import "reflect"

// untyped reads a value for which no type is given. Unlike the library's loose
// decoding, it keeps []byte apart from string and makes 200 an int64 as 100 is.
func (d *decoder) untyped(at depth, owned bool) (any, error) {
	switch d.peek() {
	case tokenList:
		return d.untypedList(at)
	case tokenMap:
		return d.untypedMap(at)
	default:
		return d.leaf(owned)
	}
}

// leaf reads a value that is neither a list nor a map.
func (d *decoder) leaf(owned bool) (any, error) {
	switch d.peek() {
	case tokenNil:
		return nil, d.tokens.DecodeNil()
	case tokenBool:
		return d.bool()
	case tokenString:
		return d.string(owned)
	case tokenBytes:
		return d.bytes(owned)
	case tokenTime:
		return d.time()
	default:
		n, err := d.number(reflect.Interface)
		return n.untyped(), err
	}
}

func (d *decoder) untypedList(at depth) ([]any, error) {
	n, at, err := d.open(at)
	if err != nil {
		return nil, err
	}
	list := make([]any, n)
	for i := range list {
		if list[i], err = d.untyped(at, false); err != nil {
			return nil, atIndex(i, err)
		}
	}
	return list, nil
}

// untypedMap returns a map[string]any, or a map[any]any if some key is no string.
func (d *decoder) untypedMap(at depth) (any, error) {
	n, at, err := d.open(at)
	if err != nil {
		return nil, err
	}
	named := make(map[string]any, n)
	var mixed map[any]any
	for range n {
		if d.peek() == tokenString {
			err = untypedPair(d, named, (*decoder).string, at)
		} else {
			if mixed == nil {
				mixed = map[any]any{}
			}
			err = untypedPair(d, mixed, (*decoder).untypedKey, at)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(named)+len(mixed) != n {
		return nil, errKeysCollide
	}
	if mixed == nil {
		return named, nil
	}
	for name, elem := range named {
		mixed[name] = elem
	}
	return mixed, nil
}

func untypedPair[K comparable](d *decoder, into map[K]any, readKey func(*decoder, bool) (K, error), at depth) error {
	key, err := readKey(d, false)
	if err != nil {
		return err
	}
	if into[key], err = d.untyped(at, false); err != nil {
		return atKey(key, err)
	}
	return nil
}

func (d *decoder) untypedKey(owned bool) (any, error) {
	if next := d.peek(); next == tokenList || next == tokenMap || next == tokenBytes {
		return nil, errCompoundKeys
	}
	return d.leaf(owned)
}
