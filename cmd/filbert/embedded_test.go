//go:build unix

package main

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/internal/base"
)

type booking struct {
	Name  string
	Seats []int
	At    time.Time
}

// bookingCodec panics on any other type, as a generated codec would.
type bookingCodec struct{}

func (bookingCodec) Marshal(v any) ([]byte, error) { return []byte(v.(booking).Name), nil }

func (bookingCodec) Unmarshal(data []byte, v any) error {
	v.(*booking).Name = string(data)
	return nil
}

// embed starts an application's member at $A, with data that only Go can make.
func embed(ts *testscript.TestScript, _ bool, _ []string) {
	ctx := context.Background()
	node, err := grid.Start(ctx, grid.Config{
		Addr: ts.Getenv("A"), Logger: slog.New(slog.DiscardHandler),
		Maps: map[string]grid.MapConfig{"custom": {Codec: bookingCodec{}}, "json": {Codec: grid.JSON()}},
	})
	ts.Check(err)
	ts.Defer(func() { _ = node.Close() })

	ann := booking{"ann", []int{7, 8}, time.Date(2030, time.May, 1, 20, 0, 0, 0, time.UTC)}
	for _, name := range []string{"plain", "custom", "json"} {
		ts.Check(grid.MapOf[booking](node, name).Put(ctx, "ann", ann))
	}
	ts.Check(node.Map("odd\x1b[2J").Put(ctx, "k", 1))
	ts.Check(node.Map("odd").PutAll(ctx, map[string]any{
		"\x1b]0;title\a": "\x1b[2J\u009b\u202e", "tab\tand\nline": "", "\xff\xfe": "\xff",
		"bytes": []byte{0, 1}, "nan": math.NaN(), "numbered": map[int]bool{2: true, 1: false}, "large": uint64(math.MaxUint64),
	}))
	many := map[string]string{}
	for i := range 12_000 {
		many[fmt.Sprint(i)] = strings.Repeat("v", 200)
	}
	ts.Check(grid.MapOf[string](node, "many").PutAll(ctx, many))

	_, err = node.Holds("seats").Take(ctx, "bob", time.Hour, "7", "8")
	ts.Check(err)
	_, err = node.FencedLock("odd\x1b[2J").Lock(ctx)
	ts.Check(err)
	for i := range base.LocksPerPage + 5 {
		_, err = node.FencedLock(fmt.Sprint("page:", i)).Lock(ctx)
		ts.Check(err)
	}
}
