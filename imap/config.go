package imap

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/transport"
)

// Config is what an Engine is built from.
type Config struct {
	Transport *transport.Transport
	Members   *membership.Membership
	Logger    *slog.Logger
	Wall      func() time.Time
	// MaxBytes is this member's memory for entries, its backups included.
	MaxBytes int64
	// Maps is the same on every member. The key's primary applies it.
	Maps map[string]MapConfig
	// Add serves Incr for the maps that have no Add of their own.
	Add AddFunc
	// Due asks for the release of the locks of bound entries whose deadline has
	// come. For each it returns the time that is left, which becomes the entry's
	// deadline, or zero if the grant is over. While it fails, those entries read
	// as absent and it is asked again.
	Due func(ctx context.Context, due []Binding) (left []time.Duration, err error)
	// Lost is told of partitions that began empty on this member, or from an
	// old copy: in says whether a key lies in one. It is called again until it succeeds.
	Lost func(ctx context.Context, in func(key string) bool) error
}

// AddFunc adds delta to an encoded integer. It runs under the partition's lock,
// and must not keep old.
type AddFunc func(old []byte, found bool, delta int64) (value []byte, sum int64, err error)

// MapConfig is the policy of one map. A zero field sets no limit.
type MapConfig struct {
	TTL, MaxIdle           time.Duration
	MaxEntries, MinMembers int
	Add                    AddFunc
}

// digest is the same for members whose maps have the same limits.
func digest(policies map[string]MapConfig) (sum uint64) {
	for name, p := range policies {
		if p.TTL != 0 || p.MaxIdle != 0 || p.MaxEntries != 0 || p.MinMembers != 0 {
			sum += xxhash.Sum64String(fmt.Sprintf("%q %d %d %d %d", name, p.TTL, p.MaxIdle, p.MaxEntries, p.MinMembers))
		}
	}
	return sum
}
