package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filbertgrid/filbert/grid"
)

// The hall is still mostly free when this many users have their answer.
const killAfter = 40

// sale drives the users through the stages, and remembers what they were told.
type sale struct {
	out    io.Writer
	fleet  *fleet
	kill   bool
	leader string
	holds  []grid.Hold
}

func (s *sale) run() error {
	if err := s.open(); err != nil {
		return err
	}
	for _, stage := range []func() (string, error){s.rush, s.pay, s.expire} {
		report, err := stage()
		if err != nil {
			return err
		}
		shown, err := s.checkedHall()
		if err != nil {
			return err
		}
		fmt.Fprintf(s.out, "\n%s\n%v", report, shown)
	}
	fmt.Fprintln(s.out, "\nOK: no seat was held twice, and the map agreed with the users at every stage.")
	return nil
}

func (s *sale) open() (err error) {
	for i := range instances {
		if s.leader, err = call[Nothing, string](s.fleet, i, "Open", true); err != nil {
			return err
		}
	}
	fmt.Fprintf(s.out, "Three processes have formed a grid: %v\n", s.fleet.addrs)
	return nil
}

func (s *sale) checkedHall() (Hall, error) {
	told, err := hallOf(s.holds)
	if err != nil {
		return nil, err
	}
	shown, err := call[Nothing, Hall](s.fleet, 0, "Hall", true)
	if err != nil {
		return nil, err
	}
	return shown, shown.agreesWith(told)
}

func (s *sale) rush() (string, error) {
	s.holds = make([]grid.Hold, users)
	var answered atomic.Int64
	var crowd errgroup.Group
	began := time.Now()
	for i := range users {
		crowd.Go(func() (err error) {
			order := Order{fmt.Sprint("user-", i), adjacentSeats()}
			if s.holds[i], err = call[Order, grid.Hold](s.fleet, i, "Pick", order); err != nil {
				return fmt.Errorf("%s: %w", order.User, err)
			}
			if answered.Add(1) == killAfter && s.kill {
				return s.fleet.kill(s.leader)
			}
			return nil
		})
	}
	err := crowd.Wait()
	s.holds = slices.DeleteFunc(s.holds, func(h grid.Hold) bool { return h.Fence == 0 })
	report := fmt.Sprintf("1. The rush: %d users each asked for %d seats, and in %v %d got them and %d were refused.",
		users, seatsPerUser, time.Since(began).Round(time.Millisecond), len(s.holds), users-len(s.holds))
	if s.kill {
		report += fmt.Sprintf("\n   The leader was killed meanwhile, and %d users asked again elsewhere.", s.fleet.repeats.Load())
	}
	if len(s.holds) == 0 {
		err = errors.Join(err, errors.New("nobody got a seat"))
	}
	return report, err
}

// pay has every other winner click Pay twice at once.
func (s *sale) pay() (string, error) {
	var charges atomic.Int64
	var clicks errgroup.Group
	payers := 0
	for i := 0; i < len(s.holds); i += 2 {
		payers++
		s.holds[i].Confirmed = true
		for click := range 2 {
			clicks.Go(func() error {
				charged, err := call[Order, bool](s.fleet, i+click, "Pay", Order{s.holds[i].Holder, s.holds[i].Keys})
				if charged {
					charges.Add(1)
				}
				return err
			})
		}
	}
	if err := clicks.Wait(); err != nil {
		return "", err
	}
	if int(charges.Load()) != payers {
		return "", fmt.Errorf("%d users paid, but there were %d charges", payers, charges.Load())
	}
	return fmt.Sprintf("2. Payment: %d users clicked Pay twice, and there were %d charges.", payers, charges.Load()), nil
}

func (s *sale) expire() (string, error) {
	var late []time.Duration
	for _, hold := range s.holds {
		for _, seat := range hold.Keys {
			if hold.Confirmed {
				break
			}
			expiry, err := s.awaitExpiry(seat)
			if err != nil {
				return "", err
			}
			if early := hold.Expires.Sub(expiry.Heard); early > 0 {
				return "", fmt.Errorf("seat %s came free %v before the time that its user was given", seat, early)
			}
			late = append(late, expiry.Heard.Sub(expiry.Deadline))
		}
	}
	slices.Sort(late)
	s.holds = slices.DeleteFunc(s.holds, func(h grid.Hold) bool { return !h.Confirmed })
	return fmt.Sprintf("3. Expiry: %d unpaid seats came free by themselves after %v.\n"+
		"   Their events came %v (median) and %v (p99) after their deadlines, and none early.",
		len(late), holdTime, late[len(late)/2].Round(100*time.Microsecond), late[len(late)*99/100].Round(100*time.Microsecond)), nil
}

func (s *sale) awaitExpiry(seat string) (Expiry, error) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		heard, err := call[Nothing, map[string]Expiry](s.fleet, 0, "Expired", true)
		if expiry, expired := heard[seat]; expired || err != nil {
			return expiry, err
		}
	}
}
