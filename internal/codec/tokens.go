package codec

import (
	"fmt"
	"io"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// decoder reads one value. It checks every length against the bytes at hand
// before anything is allocated for it.
type decoder struct {
	in     input
	tokens *msgpack.Decoder
	items  int // how many the lists and maps so far have announced
}

var decoders = sync.Pool{New: func() any {
	d := new(decoder)
	d.tokens = msgpack.NewDecoder(&d.in)
	return d
}}

func newDecoder(data []byte) *decoder {
	d := decoders.Get().(*decoder)
	d.in, d.items = input{data: data}, 0
	return d
}

func (d *decoder) free() {
	d.in.data = nil
	decoders.Put(d)
}

// finish returns err, or else an error if bytes are left over.
func (d *decoder) finish(err error) error {
	if err == nil && d.in.at < len(d.in.data) {
		return errMalformed
	}
	return err
}

// input is a reader that can also hand out its bytes without a copy.
type input struct {
	data []byte
	at   int
}

func (in *input) take(n int) ([]byte, bool) {
	if n < 0 || n > len(in.data)-in.at {
		return nil, false
	}
	in.at += n
	return in.data[in.at-n : in.at : in.at], true
}

func (in *input) Read(p []byte) (int, error) {
	taken, ok := in.take(len(p))
	if !ok {
		return 0, io.ErrUnexpectedEOF
	}
	return copy(p, taken), nil
}

func (in *input) ReadByte() (byte, error) {
	taken, ok := in.take(1)
	if !ok {
		return 0, io.ErrUnexpectedEOF
	}
	return taken[0], nil
}

func (in *input) UnreadByte() error {
	in.at--
	return nil
}

// token is the kind of thing that comes next.
type token uint8

const (
	tokenInvalid token = iota
	tokenNil
	tokenBool
	tokenInt
	tokenUint64 // the one integer that may not fit an int64
	tokenFloat
	tokenString
	tokenBytes
	tokenList
	tokenMap
	tokenTime
)

var tokenNames = [...]string{
	tokenNil: "nil", tokenBool: "a bool", tokenInt: "a number", tokenUint64: "a number", tokenFloat: "a number",
	tokenString: "a string", tokenBytes: "a []byte", tokenList: "a list", tokenMap: "a map or struct", tokenTime: "a time",
}

func (d *decoder) peek() token {
	if d.in.at == len(d.in.data) {
		return tokenInvalid
	}
	return tokensByCode[d.in.data[d.in.at]]
}

var tokensByCode = func() (tokens [256]token) {
	for code := range tokens {
		tokens[code] = tokenOf(byte(code))
	}
	return tokens
}()

func tokenOf(c byte) token {
	switch {
	case msgpcode.IsString(c):
		return tokenString
	case c == msgpcode.Uint64:
		return tokenUint64
	case msgpcode.IsFixedNum(c), c >= msgpcode.Uint8 && c <= msgpcode.Int64:
		return tokenInt
	case msgpcode.IsBin(c):
		return tokenBytes
	case msgpcode.IsFixedMap(c), c == msgpcode.Map16, c == msgpcode.Map32:
		return tokenMap
	case msgpcode.IsFixedArray(c), c == msgpcode.Array16, c == msgpcode.Array32:
		return tokenList
	case c == msgpcode.Nil:
		return tokenNil
	case c == msgpcode.True, c == msgpcode.False:
		return tokenBool
	case c == msgpcode.Float, c == msgpcode.Double:
		return tokenFloat
	case msgpcode.IsExt(c):
		return tokenTime
	}
	return tokenInvalid
}

// mismatch says that what comes next is not of the type wanted.
func (d *decoder) mismatch(wanted string) error {
	if d.peek() == tokenInvalid {
		return errMalformed
	}
	return fmt.Errorf("%s is stored, which cannot be read as %s", tokenNames[d.peek()], wanted)
}

// malformedIf stands in for the library's errors, which speak of byte codes.
func malformedIf(err error) error {
	if err != nil {
		return errMalformed
	}
	return nil
}

// skipNil steps over a nil, and says if there was one.
func (d *decoder) skipNil() bool {
	if d.peek() != tokenNil {
		return false
	}
	d.in.at++
	return true
}

func (d *decoder) atSpan() bool {
	next := d.peek()
	return next == tokenString || next == tokenBytes
}

// span reads a string or bytes. The result points into the input.
func (d *decoder) span() ([]byte, error) {
	n, err := d.tokens.DecodeBytesLen()
	taken, ok := d.in.take(n)
	if err != nil || !ok {
		return nil, errMalformed
	}
	return taken, nil
}

// open reads the length of the list or map that comes next, and steps into it.
func (d *decoder) open(at depth) (n int, inside depth, err error) {
	if d.peek() == tokenList {
		n, err = d.tokens.DecodeArrayLen()
	} else {
		n, err = d.tokens.DecodeMapLen()
	}
	// Each item takes a byte or more, so this bounds all lengths together.
	if err != nil || n < 0 || n > len(d.in.data)-d.items {
		return 0, at, errMalformed
	}
	d.items += n
	inside, err = at.nest()
	return n, inside, err
}

// skip steps over a value. The library's Skip would recurse without a limit.
func (d *decoder) skip(at depth) error {
	next := d.peek()
	if next != tokenList && next != tokenMap {
		_, err := d.leaf(false)
		return err
	}
	n, at, err := d.open(at)
	if next == tokenMap {
		n *= 2
	}
	for ; n > 0 && err == nil; n-- {
		err = d.skip(at)
	}
	return err
}
