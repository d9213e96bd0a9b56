package cluster

import (
	"io"
	"log/slog"
	"path/filepath"
	"strconv"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// Cluster is a set of slots. Its methods may be called at once for different slots.
type Cluster interface {
	// Start starts members in empty slots, or in the next unused ones.
	Start(slots ...int)
	// Member is the latest member started in a slot.
	Member(slot int) Member
	Stop(slot int) error
	Crash(slot int)
	Pause(slot int)
	SetClock(slot int, offset time.Duration)

	// CanFilter reports whether Block and LosePackets work.
	CanFilter() bool
	Block(from, to int)
	LosePackets(share float64)
	Delay(from, to int, d time.Duration)
	// Reset breaks the connections between two members, once.
	Reset(a, b int)
	// Heal ends all pauses, blocks, delays and loss.
	Heal()
}

// Member takes requests. Those that its end cuts short have an unknown outcome.
type Member interface {
	Do(history.Request) history.Reply
}

// Options describe a new cluster.
type Options struct {
	Members    int
	DataDir    string // holds a directory for each slot; "" keeps all in memory
	SessionTTL time.Duration
	Events     func(history.Event)
	Log        io.Writer // safe for concurrent use
	LogLevel   slog.Level
}

// Dir is a slot's DataDir.
func (o Options) Dir(slot int) string {
	if o.DataDir == "" {
		return ""
	}
	return filepath.Join(o.DataDir, strconv.Itoa(slot))
}

func logger(w io.Writer, level slog.Level, slot int) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level})).With("slot", slot)
}

var (
	neverSent = history.Reply{Outcome: history.NoEffect, Error: "the member had ended"}
	cutShort  = history.Reply{Outcome: history.Unknown, Error: "the member ended during the call"}
)
