package state

import (
	"slices"

	"github.com/filbertgrid/filbert/internal/wire"
)

// reader copies a message once, and cuts all its strings from that copy.
type reader struct {
	wire.Reader
	whole string
}

func newReader(b []byte) reader { return reader{wire.NewReader(b), string(b)} }

func (r *reader) text() string {
	size := len(r.Bytes())
	end := len(r.whole) - r.Len()
	return r.whole[end-size : end]
}

func (r *reader) texts(into []string) []string {
	n := r.Count()
	into = slices.Grow(into, n)
	for range n {
		into = append(into, r.text())
	}
	return into
}

func appendTexts(b []byte, texts []string) []byte {
	b = wire.AppendUint(b, uint64(len(texts)))
	for _, text := range texts {
		b = wire.AppendBytes(b, text)
	}
	return b
}

func readInts[T ~int64](r *reader, into []T) []T {
	for range r.Count() {
		into = append(into, T(r.Int()))
	}
	return into
}

func appendInts[T ~int64](b []byte, values []T) []byte {
	b = wire.AppendUint(b, uint64(len(values)))
	for _, v := range values {
		b = wire.AppendInt(b, int64(v))
	}
	return b
}
