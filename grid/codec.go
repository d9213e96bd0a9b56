package grid

import (
	"fmt"

	"github.com/filbertgrid/filbert/internal/codec"
)

// Codec turns a map's values into bytes and back. Unmarshal is given a pointer
// to the map's value type, or to an int64 for [Map.Incr]. Both methods must be
// safe for concurrent use, and may not call the grid.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// MessagePack is the default Codec. It stores a struct's exported fields, under
// the names in their msgpack tags, or else their json tags. It refuses a value
// that would not come back as it went in: one with a cycle, a channel, or an
// unexported field that is set and not tagged "-". A time keeps its instant and
// its offset, but not its zone's name.
func MessagePack() Codec { return codec.MessagePack{} }

// JSON is a Codec on encoding/json, for types that have their own JSON methods.
// It refuses what [MessagePack] does, and also what JSON cannot hold, such as
// NaN or a string that is not UTF-8.
func JSON() Codec { return codec.JSON{} }

// encode returns v's bytes for the caller to keep.
func (m *Map[V]) encode(key string, v V) ([]byte, error) {
	data, err := codec.Marshal(m.codec, v)
	return data, m.failed("encoding", key, err)
}

// decode keeps no reference to data.
func (m *Map[V]) decode(key string, data []byte) (V, error) {
	v, err := codec.Decode[V](m.codec, data)
	return v, m.failed("decoding", key, err)
}

// failed adds to err, if there is one, what was being done to which key.
func (m *Map[V]) failed(doing, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("filbert: %s key %.64q of map %.64q: %w", doing, key, m.name, err)
}
