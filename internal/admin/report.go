package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// Report is the grid as one member sees it.
type Report struct {
	Grid    string
	Waiting string   // why the member has not joined; the rest is then empty, but for itself
	Members []Member // oldest first

	MapTrouble string // why the maps are not safe
	Partitions []Partition
	Maps       []Map

	LockTrouble string // why there is no leader
	LocksSafe   bool
	Seats       int // voters, live or not
}

// Member is one live member.
type Member struct {
	ID    string   `json:"id"`
	Addr  string   `json:"addr"`
	Roles []string `json:"roles"`
	// Vitals is nil if the member did not answer in time.
	Vitals *Vitals `json:"vitals"`
}

// A member's roles.
const (
	Leader    = "leader" // of the CP group
	Voter     = "voter"
	Publisher = "publisher" // of the partition table
	Joining   = "joining"
	Leaving   = "leaving"
	Excluded  = "excluded" // from the maps, as a link to an older member is down
)

// Vitals is what a member says of itself. The counters run from its start.
type Vitals struct {
	Primaries int           `json:"primaries"`
	Backups   int           `json:"backups"`
	Entries   int64         `json:"entries"`
	Bytes     int64         `json:"bytes"`
	MaxBytes  int64         `json:"max_bytes"`
	ClockSkew time.Duration `json:"clock_skew_ns"`

	Reads          uint64 `json:"reads"`
	Writes         uint64 `json:"writes"`
	LockCalls      uint64 `json:"lock_calls"`
	LostPartitions uint64 `json:"lost_partitions"`

	// RoundTrip is how long this answer took to reach the member that asked.
	RoundTrip time.Duration `json:"round_trip_ns"`
}

// Partition names its members by ID; "" is nobody.
type Partition struct {
	Primary  string `json:"primary"`
	Backup   string `json:"backup"`
	Incoming string `json:"incoming"` // is being sent a copy
}

// Map is the size of one map, without its backups.
type Map struct {
	Name    Text
	Entries int64
	Bytes   int64
}

// Safe is as grid.Status.Safe.
func (r Report) Safe() bool { return r.Waiting == "" && r.MapTrouble == "" && r.LocksSafe }

// Voters counts the live voters.
func (r Report) Voters() (live int) {
	for _, m := range r.Members {
		if slices.Contains(m.Roles, Voter) {
			live++
		}
	}
	return live
}

// Cause is an error's text as it fits into a Report's sentences, without the
// advice that follows a semicolon: Diagnose gives its own.
func Cause(err error) string {
	cause, _, _ := strings.Cut(err.Error(), "; ")
	return strings.ReplaceAll(cause, base.ErrUnavailable.Error()+": ", "")
}
