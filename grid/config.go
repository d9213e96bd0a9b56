package grid

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// Config describes one member. The zero value is a grid of one with no port.
// Name, Secret, SessionTTL and Maps should be the same on every member.
type Config struct {
	// Addr is the host:port for all traffic, TCP and UDP. The port defaults to
	// 5701. Without Addr no port is opened, or 127.0.0.1:5701 if Join is set.
	Addr string
	// Advertise is the address that peers dial, where it differs from Addr.
	Advertise string
	// Join lists members as host:port. A name may resolve to many, an element
	// may be a comma-separated list, and the same list suits every member.
	// Without it the member is a grid of one and takes no peers. One that has
	// only blank elements, as from an unset variable, is refused.
	Join []string
	// Expect is how many members must meet to form a new grid: by default 3,
	// or over half of Join if that is more.
	Expect int
	// Name keeps grids apart: those of different names never mix.
	Name string
	// Secret authenticates and encrypts all traffic. It needs 16 bytes or more,
	// not counting space around it, and is required off loopback. Package fmt,
	// slog and json.Marshal do not show it.
	Secret string
	// DataDir keeps locks, holds and counters on disk. By default they are in
	// memory only. Maps always are.
	DataDir string
	// SessionTTL is how long a silent member keeps its locks; by default 10 s.
	SessionTTL time.Duration
	// MaxBytes is this member's memory for map data, backups included; by default
	// 1 GiB. Most of it lies outside the Go heap, where GOMEMLIMIT does not count it.
	MaxBytes int64
	// Maps configures maps by name. A map needs no entry here.
	Maps map[string]MapConfig
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

const (
	defaultExpect     = 3
	defaultSessionTTL = 10 * time.Second
	minSessionTTL     = time.Second
	defaultMaxBytes   = 1 << 30
)

func badConfig(field, format string, args ...any) error {
	return fmt.Errorf("filbert: Config."+field+": "+format, args...)
}

// LogValue keeps the Secret out of a log that is given a whole Config.
func (c Config) LogValue() slog.Value {
	return slog.GroupValue(slog.String("addr", c.Addr), slog.Any("join", c.Join), slog.String("name", c.Name))
}

// Format prints a Config as fmt would, with its Secret hidden.
func (c Config) Format(f fmt.State, verb rune) {
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), c.masked())
}

// MarshalJSON hides the Secret, also where a Config is part of what is logged.
func (c Config) MarshalJSON() ([]byte, error) { return json.Marshal(c.masked()) }

// hiddenSecret is too short for Start, should a printed Config be read back.
const hiddenSecret = "(hidden)"

type configFields Config

// masked has the fields of c and none of its methods.
func (c Config) masked() any {
	if c.Secret != "" {
		c.Secret = hiddenSecret
	}
	type Config configFields // for %#v, which prints the name
	return Config(c)
}

// completed returns c with its input tidied and its defaults filled in.
func (c Config) completed() (Config, error) {
	givenSecret, givenJoin := c.Secret != "", len(c.Join) > 0
	for _, text := range []*string{&c.Addr, &c.Advertise, &c.Name} {
		*text = strings.TrimSpace(*text)
	}
	c.Secret, c.Join = base.TidySecret(c.Secret), splitList(c.Join)
	if len(c.Join) > 0 {
		c.Addr = cmp.Or(c.Addr, "127.0.0.1")
		c.Expect = cmp.Or(c.Expect, max(defaultExpect, len(c.Join)/2+1))
	}
	c.Maps = maps.Clone(c.Maps)
	c.SessionTTL = cmp.Or(c.SessionTTL, defaultSessionTTL)
	c.MaxBytes = cmp.Or(c.MaxBytes, defaultMaxBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	var problems []error
	refuse := func(bad bool, field, format string, args ...any) {
		if bad {
			problems = append(problems, badConfig(field, format, args...))
		}
	}
	refuse(c.Advertise != "" && c.Addr == "", "Advertise", "it is set, but no port is open; set Addr too")
	// Instances that each took this for a grid of one would all grant the same locks.
	refuse(givenJoin && len(c.Join) == 0, "Join",
		"it is given, but blank, as from a variable that is not set; list the members, or leave it out for a grid of one")
	refuse(!givenJoin && c.Expect > 1, "Expect",
		"%d members can never meet without Join; list their addresses there", c.Expect)
	refuse(c.Expect < 0 || len(c.Join) > 0 && c.Expect == 1, "Expect",
		"%d is too few; set 2 or more, or leave Join empty for a grid of one", c.Expect)
	refuse(len(c.Name) > base.MaxNameBytes, "Name", "it has %d bytes; use %d or fewer", len(c.Name), base.MaxNameBytes)
	refuse(givenSecret && len(c.Secret) < transport.MinSecretBytes, "Secret",
		"it is too short; use %d random bytes or more, as from `openssl rand -base64 32`", transport.MinSecretBytes)
	refuse(c.SessionTTL < minSessionTTL, "SessionTTL",
		"%v would not outlast an election; use %v or more, as in 10*time.Second", c.SessionTTL, minSessionTTL)
	refuse(c.MaxBytes < 0, "MaxBytes", "%d is negative; give a number of bytes, or 0 for 1 GiB", c.MaxBytes)
	return c, errors.Join(problems...)
}

// splitList accepts a list as it comes from a flag or a variable: split or
// not, with spaces, blanks and repeats.
func splitList(elements []string) []string {
	list := base.SplitList(strings.Join(elements, ","))
	slices.Sort(list)
	return slices.Compact(list)
}
