package grid

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/imap"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/codec"
)

// MapConfig configures one map, and should be the same on every member: each
// applies its own to the keys that it owns. A limit of zero is no limit.
type MapConfig struct {
	// TTL is the lifetime of an entry that is written without one.
	TTL time.Duration
	// MaxIdle ends an entry that has been neither read nor written for so long.
	// After moves and failovers it may last a tenth and 30 s longer.
	MaxIdle time.Duration
	// MaxEntries bounds the map's size, approximately: each member evicts the
	// least recently used entries of its share.
	MaxEntries int
	// MinMembers makes calls fail with ErrUnavailable on a member that reaches
	// fewer members, itself included, as on the small side of a split.
	MinMembers int
	// Codec encodes the values; by default [MessagePack].
	Codec Codec
}

// minLifetime catches a number of seconds that was not multiplied by its unit.
const minLifetime = time.Millisecond

func (c Config) codecOf(mapName string) Codec {
	if chosen := c.Maps[mapName].Codec; chosen != nil {
		return chosen
	}
	return MessagePack()
}

// engineMaps checks Config.Maps, and returns it as the map engine takes it.
func engineMaps(configs map[string]MapConfig) (map[string]imap.MapConfig, error) {
	converted := make(map[string]imap.MapConfig, len(configs))
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		c := configs[name]
		if err := base.CheckName("map name", name); err != nil {
			return nil, badConfig("Maps", "%w", err)
		}
		refuse := func(bad bool, field string, value any, remedy string) {
			if bad {
				problems = append(problems, fmt.Errorf("filbert: Config.Maps[%q].%s: it is %v; %s", name, field, value, remedy))
			}
		}
		const lifetime = "give 1ms or more, as in 10*time.Second, or 0 for none"
		refuse(c.TTL != 0 && c.TTL < minLifetime, "TTL", c.TTL, lifetime)
		refuse(c.MaxIdle != 0 && c.MaxIdle < minLifetime, "MaxIdle", c.MaxIdle, lifetime)
		refuse(c.MaxEntries < 0, "MaxEntries", c.MaxEntries, "give a number of entries, or 0 for no limit")
		refuse(c.MinMembers < 0, "MinMembers", c.MinMembers, "give a number of members, or 0 to serve on any side of a split")

		engine := imap.MapConfig{TTL: c.TTL, MaxIdle: c.MaxIdle, MaxEntries: c.MaxEntries, MinMembers: c.MinMembers}
		if c.Codec != nil {
			engine.Add = adder(c.Codec)
		}
		converted[name] = engine
	}
	return converted, errors.Join(problems...)
}

// adder is the arithmetic of Incr, which runs at a key's owner.
func adder(c Codec) imap.AddFunc {
	return func(old []byte, found bool, delta int64) ([]byte, int64, error) {
		return codec.Add(c, old, found, delta)
	}
}
