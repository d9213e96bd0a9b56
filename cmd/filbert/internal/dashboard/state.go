package dashboard

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
	"github.com/filbertgrid/filbert/internal/admin"
	"github.com/filbertgrid/filbert/internal/base"
)

const (
	reportTimeout = 5 * time.Second
	probeTimeout  = time.Second
	locksRead     = 1000 // of which those with the most waiters are shown
	rowsShown     = 100
	probeName     = "filbert.dashboard"
)

type state struct {
	Grid       string            `json:"grid"`
	Safe       bool              `json:"safe"`
	Problems   []admin.Problem   `json:"problems"`
	Members    []admin.Member    `json:"members"`
	Partitions []admin.Partition `json:"partitions"`
	Maps       []mapRow          `json:"maps"`
	Locks      *listing[lockRow] `json:"locks"` // nil while they cannot be read
	// The time that one read took just now, from here; zero if it failed.
	MapLatency  time.Duration `json:"map_latency_ns"`
	LockLatency time.Duration `json:"lock_latency_ns"`
}

type listing[Row any] struct {
	Rows []Row `json:"rows"`
	More bool  `json:"more"`
}

type mapRow struct {
	ID      string `json:"id"` // its name in hex, as that may be any bytes
	Name    string `json:"name"`
	Entries int64  `json:"entries"`
	Bytes   int64  `json:"bytes"`
}

type lockRow struct {
	Name    string        `json:"name"`
	Holder  string        `json:"holder"`
	Holders int           `json:"holders"`
	Fence   base.Fence    `json:"fence"`
	Left    time.Duration `json:"left_ns"`
	Waiters int           `json:"waiters"`
}

type entryRow struct {
	Key   string        `json:"key"`
	Value string        `json:"value"`
	Left  time.Duration `json:"left_ns"`
}

func readState(r *http.Request, client *admin.Client) (state, error) {
	ctx, cancel := context.WithTimeout(r.Context(), reportTimeout)
	defer cancel()
	report, err := client.Report(ctx)
	if err != nil {
		return state{}, err
	}
	s := state{
		Grid: display.Prose(report.Grid), Safe: report.Safe(), Problems: admin.Diagnose(report),
		Members: report.Members, Partitions: report.Partitions,
	}
	for _, m := range report.Maps {
		s.Maps = append(s.Maps, mapRow{hex.EncodeToString([]byte(m.Name)), display.Text(m.Name), m.Entries, m.Bytes})
	}
	if report.Waiting != "" {
		return s, nil
	}

	ctx, cancel = context.WithTimeout(r.Context(), probeTimeout)
	defer cancel()
	var probes sync.WaitGroup
	probes.Go(func() {
		s.MapLatency = timed(func() error {
			_, err := client.Get(ctx, admin.Key{Map: probeName, Key: admin.Text(rand.Text())})
			return err
		})
	})
	if report.LockTrouble == "" {
		s.LockLatency = timed(func() error {
			_, err := client.Lock(ctx, probeName)
			return err
		})
		s.Locks = readLocks(ctx, client, admin.Text(r.FormValue("locks")))
	}
	probes.Wait()
	return s, nil
}

func timed(read func() error) time.Duration {
	began := time.Now()
	if err := read(); err != nil && !errors.Is(err, base.ErrNotFound) {
		return 0
	}
	return time.Since(began)
}

func readLocks(ctx context.Context, client *admin.Client, prefix admin.Text) *listing[lockRow] {
	page, err := client.Locks(ctx, admin.LockQuery{Prefix: prefix, Limit: locksRead})
	if err != nil {
		return nil
	}
	slices.SortStableFunc(page.Locks, func(a, b admin.Lock) int { return cmp.Compare(b.Waiters, a.Waiters) })
	locks := &listing[lockRow]{More: len(page.Locks) > rowsShown}
	for _, l := range page.Locks[:min(len(page.Locks), rowsShown)] {
		holder := display.Text(cmp.Or(string(l.Owner), l.Member))
		locks.Rows = append(locks.Rows, lockRow{display.Text(l.Name), holder, l.Holders, l.Fence, l.Left, l.Waiters})
	}
	return locks
}

func readEntries(r *http.Request, client *admin.Client) (entries listing[entryRow], err error) {
	name, err := hex.DecodeString(r.FormValue("map"))
	if err != nil {
		return entries, err
	}
	prefix := admin.Key{Map: admin.Text(name), Key: admin.Text(r.FormValue("prefix"))}
	for batch, err := range client.Scan(r.Context(), prefix, reportTimeout) {
		if err != nil {
			return entries, err
		}
		for _, e := range batch[:min(len(batch), rowsShown+1)] {
			row := entryRow{Key: display.Text(e.Key), Value: display.Brief(e.Value.Any)}
			if !e.Expires.IsZero() {
				row.Left = max(time.Until(e.Expires), 1)
			}
			entries.Rows = append(entries.Rows, row)
		}
		if len(entries.Rows) > rowsShown {
			entries.Rows, entries.More = entries.Rows[:rowsShown], true
			break
		}
	}
	slices.SortFunc(entries.Rows, func(a, b entryRow) int { return strings.Compare(a.Key, b.Key) })
	return entries, nil
}
