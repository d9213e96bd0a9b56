package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
)

const (
	users        = 1700
	triesPerUser = 10
)

// The fleet starts this test binary as its instances.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-http" {
		main()
		return
	}
	m.Run()
}

func emptyDatabase(tb testing.TB, kind string) string {
	if kind == "sqlite" {
		return filepath.Join(tb.TempDir(), "box office?.db")
	}
	url := os.Getenv("BOXOFFICE_TEST_POSTGRES")
	if url == "" {
		tb.Skip("set BOXOFFICE_TEST_POSTGRES to the URL of a PostgreSQL database that the test may empty")
	}
	_, err := mustOpen(tb, url).Exec(`DROP TABLE IF EXISTS bookings, coupons, waitlist`)
	require.NoError(tb, err)
	return url
}

func mustOpen(tb testing.TB, database string) *ledger {
	l, err := openLedger(database)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = l.Close() })
	return l
}

func mustStart(tb testing.TB, database string) (f *fleet, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	f, err := startFleet(ctx, database, time.Minute)
	stop = sync.OnceFunc(func() { cancel(); f.wait() })
	tb.Cleanup(stop)
	require.NoError(tb, err)
	return f, stop
}

func post(tb testing.TB, f *fleet, user, path string) int {
	request, err := http.NewRequest(http.MethodPost, "http://boxoffice"+path, nil)
	assert.NoError(tb, err)
	request.AddCookie(&http.Cookie{Name: userCookie, Value: user})
	response, err := f.RoundTrip(request)
	if !assert.NoError(tb, err) {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// rush has all users at once try for three adjacent seats, and pay with a
// coupon while there are any. It returns what each was told they had bought.
func rush(tb testing.TB, f *fleet, onAnswer func()) (told []sale) {
	var mu sync.Mutex
	var crowd sync.WaitGroup
	for i := range users {
		crowd.Go(func() {
			user := fmt.Sprint("user", i)
			ask := func(path string) int { defer onAnswer(); return post(tb, f, user, path) }
			for range triesPerUser {
				first := rand.N(rows)*seatsPerRow + rand.N(seatsPerRow-2)
				seats := allSeats[first : first+3]
				query := "?seats=" + strings.Join(seats, ",")
				if status := ask("/pick" + query); status != http.StatusOK {
					assert.Equal(tb, http.StatusConflict, status)
					continue
				}
				coupon, status := true, ask("/pay"+query+"&coupon=true")
				if status == http.StatusPaymentRequired {
					coupon, status = false, ask("/pay"+query)
				}
				assert.Equal(tb, http.StatusOK, status)
				mu.Lock()
				defer mu.Unlock()
				for _, seat := range seats {
					told = append(told, sale{seat, user, coupon})
				}
				return
			}
		})
	}
	crowd.Wait()
	return told
}

func checkSales(tb testing.TB, database string, told []sale) {
	booked, err := mustOpen(tb, database).sales(context.Background())
	require.NoError(tb, err)
	assert.ElementsMatch(tb, told, booked, "the database has one row for a seat, so no two were told yes")
	assert.Greater(tb, len(told), 350)
	couponUsers := map[string]bool{}
	for _, s := range booked {
		if s.coupon {
			couponUsers[s.user] = true
		}
	}
	assert.Len(tb, couponUsers, couponStock)
}

func TestTheRushSellsNothingTwiceThoughAnInstanceIsKilled(t *testing.T) {
	for _, kind := range []string{"sqlite", "postgres"} {
		t.Run(kind, func(t *testing.T) {
			database := emptyDatabase(t, kind)
			f, stop := mustStart(t, database)
			var answers atomic.Int64
			began := time.Now()
			told := rush(t, f, func() {
				if answers.Add(1) == 200 {
					assert.NoError(t, f.processes[rand.N(instances)].Process.Kill())
				}
			})
			t.Logf("%d requests in %v, %d seats sold", answers.Load(), time.Since(began), len(told))
			checkSales(t, database, told)

			stop()
			f, _ = mustStart(t, database)
			assert.Equal(t, http.StatusConflict, post(t, f, "late", "/pick?seats="+told[0].seat), "a new grid knows what was sold")
		})
	}
}

func BenchmarkRush(b *testing.B) {
	for _, kind := range []string{"sqlite", "postgres"} {
		b.Run(kind, func(b *testing.B) {
			var answers atomic.Int64
			for b.Loop() {
				b.StopTimer()
				database := emptyDatabase(b, kind)
				f, stop := mustStart(b, database)
				b.StartTimer()
				told := rush(b, f, func() { answers.Add(1) })
				b.StopTimer()
				checkSales(b, database, told)
				stop()
				b.StartTimer()
			}
			b.ReportMetric(float64(answers.Load())/b.Elapsed().Seconds(), "requests/s")
		})
	}
}

func TestTheDatabaseRefusesASecondBuyerAndAnOutdatedHold(t *testing.T) {
	for _, kind := range []string{"sqlite", "postgres"} {
		t.Run(kind, func(t *testing.T) {
			l := mustOpen(t, emptyDatabase(t, kind))
			require.NoError(t, l.create(t.Context()))
			book := func(user string, fence grid.Fence, seats ...string) error {
				return l.book(t.Context(), grid.Hold{Holder: user, Fence: fence, Keys: seats}, false)
			}
			require.NoError(t, book("alice", 5, "A1"))
			require.NoError(t, book("alice", 5, "A1"))
			require.ErrorIs(t, book("alice", 4, "A1"), errSold)
			require.ErrorIs(t, book("bob", 6, "A2", "A1"), errSold)
			sales, err := l.sales(t.Context())
			require.NoError(t, err)
			assert.Equal(t, []sale{{"A1", "alice", false}}, sales)
		})
	}
}
