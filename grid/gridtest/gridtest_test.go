package gridtest_test

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

type lineCounter struct{ atomic.Int32 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

func TestTheEndOfATestWarnsOfNothing(t *testing.T) {
	var warnings lineCounter
	log := slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	for range 10 {
		synctest.Test(t, func(t *testing.T) { gridtest.New(t, 5, func(cfg *grid.Config) { cfg.Logger = log }) })
	}
	assert.Zero(t, warnings.Load())
}
