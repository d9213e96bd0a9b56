package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/filbertgrid/filbert/grid"
)

const (
	rows         = 17
	seatsPerRow  = 30
	seatsPerUser = 3
)

// Hall has the claim on each seat that is taken.
type Hall map[string]grid.Claim

func seatName(row, number int) string { return fmt.Sprintf("%c%d", 'A'+row, number+1) }

func adjacentSeats() (seats []string) {
	row, first := rand.N(rows), rand.N(seatsPerRow-seatsPerUser+1)
	for i := range seatsPerUser {
		seats = append(seats, seatName(row, first+i))
	}
	return seats
}

// hallOf seats the users who were told yes. Two on one seat are an error.
func hallOf(holds []grid.Hold) (Hall, error) {
	h := Hall{}
	for _, hold := range holds {
		for _, seat := range hold.Keys {
			if other, taken := h[seat]; taken {
				return nil, fmt.Errorf("seat %s is held twice: by %s and by %s", seat, other.Holder, hold.Holder)
			}
			h[seat] = grid.Claim{Holder: hold.Holder, Confirmed: hold.Confirmed}
		}
	}
	return h, nil
}

func (h Hall) agreesWith(told Hall) error {
	for i := range rows * seatsPerRow {
		if seat := seatName(i/seatsPerRow, i%seatsPerRow); h[seat] != told[seat] {
			return fmt.Errorf("the map shows seat %s as %+v, but users were told %+v", seat, h[seat], told[seat])
		}
	}
	return nil
}

func (h Hall) String() string {
	var picture strings.Builder
	count := map[string]int{}
	for row := range rows {
		fmt.Fprintf(&picture, "  %c ", 'A'+row)
		for number := range seatsPerRow {
			mark := "."
			if claim, taken := h[seatName(row, number)]; claim.Confirmed {
				mark = "#"
			} else if taken {
				mark = "o"
			}
			count[mark]++
			picture.WriteString(" " + mark)
		}
		picture.WriteByte('\n')
	}
	return fmt.Sprintf("%s     . %d free    o %d held    # %d sold\n", &picture, count["."], count["o"], count["#"])
}
