package codec_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/codec"
)

var (
	pack   codec.Codec = codec.MessagePack{}
	asJSON codec.Codec = codec.JSON{}
)

func forBoth(t *testing.T, test func(*testing.T, codec.Codec)) {
	t.Run("MessagePack", func(t *testing.T) { test(t, pack) })
	t.Run("JSON", func(t *testing.T) { test(t, asJSON) })
}

// reread stores v and reads it as a To.
func reread[To, From any](t require.TestingT, c codec.Codec, v From) (To, error) {
	data, err := codec.Marshal(c, v)
	require.NoError(t, err)
	return codec.Decode[To](c, data)
}

func readsAs[To, From any](t require.TestingT, c codec.Codec, v From, want To) {
	got, err := reread[To](t, c, v)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func comesBack[V any](t require.TestingT, c codec.Codec, v V) { readsAs(t, c, v, v) }

func unreadableAs[To, From any](t *testing.T, c codec.Codec, v From, why string) {
	t.Helper()
	got, err := reread[To](t, c, v)
	assert.ErrorContains(t, err, why)
	assert.Zero(t, got)
}

func refusal[V any](c codec.Codec, v V) error {
	_, err := codec.Marshal(c, v)
	return err
}

type audit struct {
	By   string
	When time.Time
}

type line struct {
	SKU   string `json:"sku"`
	Count uint8  `json:"count,omitempty"`
	Price float32
}

type order struct {
	audit
	ID     int64
	Lines  []line
	Labels map[string]string
	Next   *order
	Digest [4]byte
	Extra  any
}

var sample = order{
	By: "bob", When: time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC),
	ID:     math.MinInt64,
	Lines:  []line{{"a", 255, 0.1}, {SKU: "<b>"}},
	Labels: map[string]string{"": "é"},
	Next:   &order{Lines: []line{}, Labels: map[string]string{}},
	Digest: [4]byte{1, 2, 3, 4},
	Extra:  map[string]any{"n": int64(1<<62 + 1), "list": []any{nil, true, 1.5, "x", uint64(math.MaxUint64)}},
}

func TestValuesComeBackAsTheyWentIn(t *testing.T) {
	forBoth(t, func(t *testing.T, c codec.Codec) {
		type level int16
		comesBack(t, c, sample)
		comesBack(t, c, &sample)
		comesBack(t, c, (*order)(nil))
		comesBack[any](t, c, nil)
		comesBack(t, c, "")
		comesBack(t, c, []byte(nil))
		comesBack(t, c, []byte{})
		comesBack(t, c, []byte{0, 0xff})
		comesBack(t, c, []*int{nil, new(0)})
		comesBack(t, c, true)
		comesBack(t, c, math.MaxInt)
		comesBack(t, c, uint64(math.MaxUint64))
		comesBack(t, c, math.SmallestNonzeroFloat64)
		comesBack(t, c, level(-300))
		comesBack(t, c, 90*time.Second)
		comesBack(t, c, time.Time{})
		comesBack(t, c, map[int]struct{}{-1: {}, 7: {}})
		comesBack(t, c, [2][]string{{"a"}, nil})
		comesBack(t, c, new(big.Int).Lsh(big.NewInt(1), 200))
		comesBack(t, c, map[netip.Addr]bool{netip.MustParseAddr("::1"): true})
	})
}

func TestMessagePackKeepsWhatJSONCannot(t *testing.T) {
	type Stamp struct{ By string }
	type shadowing struct {
		audit
		*Stamp
		By string
	}
	type dated struct {
		time.Time
		Name string
	}
	comesBack(t, pack, "\xff\x00")
	comesBack(t, pack, math.Inf(-1))
	comesBack[any](t, pack, []any{[]byte("b"), "s", int64(200), 3.0, sample.When})
	comesBack[any](t, pack, map[any]any{int64(1): "a", "b": nil, nil: true})
	comesBack(t, pack, map[[2]int]line{{1, 2}: {SKU: "a"}})
	comesBack(t, pack, map[string]big.Int{"a": *big.NewInt(5)})
	comesBack(t, pack, net.IP{10, 0, 0, 1})
	comesBack(t, pack, url.URL{Scheme: "https", Host: "example.com"})
	comesBack(t, pack, shadowing{audit: audit{By: "a"}, Stamp: &Stamp{By: "b"}, By: "c"})
	comesBack(t, pack, shadowing{})
	comesBack(t, pack, dated{Time: sample.When, Name: "a"})

	assert.ErrorContains(t, refusal(asJSON, map[string]string{"k": "\xff"}), `at ["k"]: JSON cannot hold a string that is not UTF-8`)
	assert.ErrorContains(t, refusal(asJSON, math.NaN()), "NaN")
	assert.ErrorContains(t, refusal(asJSON, map[string]big.Int{"a": *big.NewInt(5)}), "no exported field")
	assert.ErrorContains(t, refusal(asJSON, shadowing{}), `only one of the fields named "By"`)
	assert.ErrorContains(t, refusal(asJSON, dated{}), "would hide the rest")
}

func TestATimeKeepsItsInstantAndOffset(t *testing.T) {
	for _, when := range []time.Time{
		time.Now(),
		time.Date(1600, 1, 1, 0, 0, 0, 1, time.FixedZone("west", -4*3600-56*60-2)),
		time.Date(12000, 1, 1, 0, 0, 0, 999999999, time.FixedZone("east", 19800)),
		time.Date(1969, 1, 1, 0, 0, 0, 1, time.UTC),
	} {
		got, err := reread[time.Time](t, pack, when)
		require.NoError(t, err)
		assert.True(t, got.Equal(when))
		assert.Equal(t, when.Format(time.RFC3339Nano), got.Format(time.RFC3339Nano))
	}
	readsAs(t, pack, sample.When.Format(time.RFC3339Nano), sample.When)
}

func TestUntypedValues(t *testing.T) {
	forBoth(t, func(t *testing.T, c codec.Codec) {
		readsAs[any](t, c, uint8(200), int64(200))
		readsAs[any](t, c, uint64(math.MaxInt64), int64(math.MaxInt64))
		readsAs[any](t, c, float32(0.5), 0.5)
		readsAs[any](t, c, []string{"a"}, []any{"a"})
		readsAs[any, any](t, c, &line{SKU: "a", Price: 1.5}, map[string]any{"sku": "a", "Price": 1.5})
		readsAs(t, c, map[string]any{"SKU": "a", "count": 2}, line{SKU: "a", Count: 2})
	})
}

func TestWhatCannotComeBackIsRefused(t *testing.T) {
	type opaque struct{ n int }
	type partly struct {
		Name   string
		secret int
	}
	forBoth(t, func(t *testing.T, c codec.Codec) {
		assert.ErrorContains(t, refusal(c, make(chan int)), "chan int")
		assert.ErrorContains(t, refusal(c, struct{ F func() }{}), "func()")
		assert.ErrorContains(t, refusal[any](c, 1i), "complex128")
		assert.ErrorContains(t, refusal(c, opaque{n: 1}), "no exported field")
		assert.ErrorContains(t, refusal[any](c, errors.New("x")), "no exported field")
		assert.ErrorContains(t, refusal(c, []partly{{}, {secret: 1}}), "at [1]: the unexported field secret")
		assert.ErrorContains(t, refusal(c, struct{ Err error }{errors.New("x")}), "at .Err: a value of the interface type error")
		assert.ErrorContains(t, refusal(c, []*[]int{new([]int)}), "points to nil")
		comesBack(t, c, partly{Name: "a"})
		comesBack(t, c, struct{ Err error }{})
	})
	assert.ErrorContains(t, refusal(pack, uintptr(1)), "uintptr")
	assert.ErrorContains(t, refusal(pack, struct {
		A int `msgpack:"B"`
		B int
	}{}), `the fields A and B are both stored as "B"`)
}

func TestTagsAndMutexesLeaveFieldsOut(t *testing.T) {
	type guarded struct {
		mu    sync.Mutex
		N     int      `msgpack:"n"  json:"ignored"`
		Wake  chan int `json:"-"`
		cache string   `msgpack:"-"`
	}
	v := &guarded{N: 1, Wake: make(chan int), cache: "x"}
	v.mu.Lock()
	defer v.mu.Unlock()
	readsAs[any](t, pack, v, map[string]any{"n": int64(1)})
}

func TestNumbersAreReadExactlyOrNotAtAll(t *testing.T) {
	readsAs(t, pack, 127, int8(127))
	readsAs(t, pack, 3.0, 3)
	readsAs(t, pack, float64(1<<63), uint64(1<<63))
	readsAs(t, pack, 1<<53, float64(1<<53))
	readsAs(t, pack, 0.5, float32(0.5))

	const misfit = "does not fit"
	unreadableAs[int8](t, pack, 128, misfit)
	unreadableAs[int8](t, pack, -129, misfit)
	unreadableAs[uint64](t, pack, -1, misfit)
	unreadableAs[uint16](t, pack, 65536, misfit)
	unreadableAs[int64](t, pack, uint64(1<<63), misfit)
	unreadableAs[int64](t, pack, float64(1<<63), misfit)
	unreadableAs[int](t, pack, 1.5, misfit)
	unreadableAs[int](t, pack, math.NaN(), misfit)
	unreadableAs[uint](t, pack, -1.0, misfit)
	unreadableAs[float64](t, pack, 1<<53+1, misfit)
	unreadableAs[float64](t, pack, math.MaxInt64, misfit)
	unreadableAs[float64](t, pack, uint64(math.MaxUint64), misfit)
	unreadableAs[float32](t, pack, 0.1, misfit)
	tooMany := map[string]any{"ID": 1, "Lines": []any{map[string]int{"count": 300}}}
	unreadableAs[order](t, pack, tooMany, "at .Lines[0].Count: the stored number 300 does not fit uint8")
	unreadableAs[order](t, asJSON, tooMany, "300")
}

func TestReadingAsAnotherTypeSaysWhatIsStored(t *testing.T) {
	unreadableAs[int](t, pack, "7", "a string is stored, which cannot be read as int")
	unreadableAs[string](t, pack, 7, "a number is stored")
	unreadableAs[int, any](t, pack, nil, "nil is stored")
	unreadableAs[line](t, pack, []int{1}, "a list is stored")
	unreadableAs[[]int](t, pack, sample, "a map or struct is stored")
	unreadableAs[time.Time](t, pack, true, "a bool is stored")
	unreadableAs[[2]int](t, pack, []int{1, 2, 3}, "3 elements are stored")
	unreadableAs[[2]byte](t, pack, []byte{1}, "1 elements are stored")
	unreadableAs[audit](t, pack, line{}, "no field in common")
	unreadableAs[audit](t, pack, map[int]int{1: 1}, "keys are not strings")
	unreadableAs[any](t, pack, map[[1]int]int{{1}: 1}, "its own type")
	unreadableAs[map[any]int](t, pack, map[[1]int]int{{1}: 1}, "its own type")
	unreadableAs[any](t, pack, map[any]int{int8(1): 1, 1: 2}, "keys of a stored map are equal")
	unreadableAs[map[int]int](t, pack, map[any]int{int8(1): 1, 1: 2}, "keys of a stored map are equal")

	_, err := codec.Decode[any](pack, []byte(`{"a":1}`))
	assert.ErrorContains(t, err, "use the same Codec")
	_, err = codec.Decode[any](asJSON, []byte(`1 2`))
	assert.ErrorContains(t, err, "more follows")
}

func TestStructsMayGainAndLoseFields(t *testing.T) {
	forBoth(t, func(t *testing.T, c codec.Codec) {
		type other struct {
			Added string
			ID    int64
		}
		readsAs(t, c, sample, other{ID: sample.ID})
	})
}

func nested(levels int) any {
	var v any = "core"
	for range levels {
		v = []any{v}
	}
	return v
}

func TestNestingAndCycles(t *testing.T) {
	ring := &order{}
	ring.Next = ring
	self := map[string]any{}
	self["self"] = self
	var pointer any
	pointer = &pointer
	type Chain struct{ *Chain }
	chain := &Chain{}
	chain.Chain = chain

	forBoth(t, func(t *testing.T, c codec.Codec) {
		comesBack(t, c, nested(base.MaxNesting))
		for _, v := range []any{nested(base.MaxNesting + 1), ring, self, pointer, chain} {
			err := refusal(c, v)
			require.ErrorIs(t, err, base.ErrTooLarge)
			assert.ErrorContains(t, err, "cycle")
			assert.Less(t, len(err.Error()), 200)
		}
	})
}

func TestSizeLimit(t *testing.T) {
	const header = 5
	largest := strings.Repeat("x", base.MaxValueBytes-header)
	comesBack(t, pack, largest)
	require.ErrorIs(t, refusal(pack, largest+"x"), base.ErrTooLarge)
	require.ErrorIs(t, refusal(asJSON, make([]byte, 7<<20)), base.ErrTooLarge, "base64 makes it grow")

	var doubling any = largest[:1000]
	for range 60 {
		doubling = []any{doubling, doubling}
	}
	forBoth(t, func(t *testing.T, c codec.Codec) {
		assert.ErrorIs(t, refusal(c, doubling), base.ErrTooLarge)
	})
}

func TestStoredBytesCannotExhaustMemoryOrStack(t *testing.T) {
	deep := append(bytes.Repeat([]byte{0x91}, 1<<20), 0xc0)
	_, err := codec.Decode[any](pack, deep)
	require.ErrorIs(t, err, base.ErrTooLarge)
	_, err = codec.Decode[line](pack, append([]byte("\x81\xa1x"), deep...))
	require.ErrorIs(t, err, base.ErrTooLarge, "in a field that is skipped")

	for _, header := range []byte{0xdb, 0xc6, 0xdd, 0xdf, 0xc9} {
		_, err = codec.Decode[any](pack, []byte{header, 0xff, 0xff, 0xff, 0xff, 0xff})
		assert.ErrorContains(t, err, "not MessagePack")
	}
}

type plain struct {
	B  bool
	I  int32
	U  uint64
	F  float64
	S  string
	Bs []byte
	M  map[string][]int16
	P  *struct{ A [2]int8 }
}

func TestRandomValuesAgreeWithTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Make[plain]().Draw(t, "v")
		comesBack(t, pack, v)
		comesBack(t, asJSON, v)

		theirs, err := msgpack.Marshal(v)
		require.NoError(t, err)
		got, err := codec.Decode[plain](pack, theirs)
		require.NoError(t, err)
		assert.Equal(t, v, got)
	})
}

// raw is a user's codec, which keeps the bytes that it is given.
type raw struct{}

func (raw) Marshal(v any) ([]byte, error) { return v.([]byte), nil }

func (raw) Unmarshal(data []byte, v any) error {
	*v.(*[]byte) = data
	return nil
}

func TestDecodeKeepsNoReference(t *testing.T) {
	for _, c := range []codec.Codec{pack, raw{}} {
		data, err := codec.Marshal(c, []byte("abc"))
		require.NoError(t, err)
		got, err := codec.Decode[[]byte](c, data)
		require.NoError(t, err)
		clear(data)
		assert.Equal(t, "abc", string(got))
	}
}

func TestAdd(t *testing.T) {
	forBoth(t, func(t *testing.T, c codec.Codec) {
		value, _, err := codec.Add(c, nil, false, math.MaxInt64-1)
		require.NoError(t, err)
		value, sum, err := codec.Add(c, value, true, 1)
		require.NoError(t, err)
		assert.EqualValues(t, int64(math.MaxInt64), sum)
		_, _, err = codec.Add(c, value, true, 1)
		require.ErrorIs(t, err, base.ErrTooLarge)

		value, _, err = codec.Add(c, nil, false, math.MinInt64)
		require.NoError(t, err)
		_, _, err = codec.Add(c, value, true, -1)
		require.ErrorIs(t, err, base.ErrTooLarge)
	})
	_, _, err := codec.Add(pack, []byte("\xa1x"), true, 1)
	assert.ErrorContains(t, err, "only a whole number")
	_, _, err = codec.Add(raw{}, nil, false, 1)
	assert.ErrorContains(t, err, "panicked")
}

func allocations[V any](t *testing.T, v V) float64 {
	buffer := codec.NewBuffer()
	// The count is rounded down, which hides the pool's random drops under the race detector.
	return testing.AllocsPerRun(1000, func() {
		data, err := codec.Encode(buffer, pack, v)
		if err == nil {
			_, err = codec.Adopt[V](pack, data)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestFastPathsDoNotAllocate(t *testing.T) {
	assert.Zero(t, allocations(t, strings.Repeat("x", 100)))
	assert.Zero(t, allocations(t, make([]byte, 100)))
	assert.Zero(t, allocations(t, 1<<40))
	assert.Zero(t, allocations(t, 1.5))
}

func benchmark[V any](b *testing.B, v V) {
	b.Run(fmt.Sprintf("%T", v), func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			buffer := codec.NewBuffer()
			data, err := codec.Encode(buffer, pack, v)
			if err == nil {
				_, err = codec.Adopt[V](pack, data)
			}
			if err != nil {
				b.Fatal(err)
			}
			buffer.Free()
		}
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	benchmark(b, strings.Repeat("x", 100))
	benchmark(b, 1<<40)
	benchmark(b, line{SKU: "sku-123456", Count: 3, Price: 9.5})
	benchmark(b, sample)
}
