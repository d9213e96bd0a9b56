package codec_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/codec"
)

// settles checks that whatever data decodes to can be stored and read again.
func settles[V any](t *testing.T, c codec.Codec, data []byte) {
	v, err := codec.Decode[V](c, data)
	if err != nil {
		return
	}
	again, err := codec.Marshal(c, v)
	if err != nil && c == asJSON {
		return // encoding/json reads some things that it cannot write, or that nest too deep
	}
	require.NoError(t, err)
	_, err = codec.Decode[V](c, again)
	require.NoError(t, err)
}

func fuzzDecoder(f *testing.F, c codec.Codec) {
	for _, v := range []any{sample, "text", -1, 1.5, []byte{1}, time.Unix(1, 2).In(time.FixedZone("", 60)), map[int]any{1: nil}, nested(100)} {
		data, err := codec.Marshal(c, v)
		require.NoError(f, err)
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		settles[any](t, c, data)
		settles[string](t, c, data)
		settles[int64](t, c, data)
		settles[order](t, c, data)
		settles[[]float32](t, c, data)
		settles[map[any]*big.Int](t, c, data)
	})
}

func FuzzMessagePack(f *testing.F) { fuzzDecoder(f, pack) }

func FuzzJSON(f *testing.F) { fuzzDecoder(f, asJSON) }
