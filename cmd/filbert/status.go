package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
	"github.com/filbertgrid/filbert/internal/admin"
)

const statusInterval = 100 * time.Millisecond

type statusCmd struct {
	Wait    time.Duration `env:"FILBERT_STATUS_WAIT" placeholder:"DURATION" help:"Wait this long for the grid to be safe."`
	Members int           `placeholder:"N" help:"Count the grid as safe only with exactly this many members."`
}

func (statusCmd) Help() string {
	return "Exits with 0 if the grid is safe, and with 3 if it is not. A safe grid of three or more can lose any one member."
}

func (c statusCmd) Validate() error {
	if c.Wait < 0 || c.Members < 0 {
		return errors.New("--wait and --members cannot be negative")
	}
	return nil
}

type statusJSON struct {
	Grid     string          `json:"grid"`
	Safe     bool            `json:"safe"`
	Members  []admin.Member  `json:"members"`
	Problems []admin.Problem `json:"problems"`
}

func (c statusCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	giveUp := time.Now().Add(c.Wait)
	status, err := c.look(ctx, g, client)
	for !status.Safe && time.Now().Before(giveUp) {
		time.Sleep(statusInterval)
		status, err = c.look(ctx, g, client)
	}
	if err != nil {
		return err
	}
	if err := g.print(status, status.String()); err != nil || status.Safe {
		return err
	}
	return exitError{status: exitNo}
}

func (c statusCmd) look(ctx context.Context, g *globals, client *admin.Client) (statusJSON, error) {
	ctx, cancel := g.patient(ctx)
	defer cancel()
	report, err := client.Report(ctx)
	if err != nil {
		return statusJSON{}, err
	}
	status := statusJSON{report.Grid, report.Safe(), report.Members, admin.Diagnose(report)}
	if c.Members != 0 && c.Members != len(report.Members) {
		status.Safe = false
		status.Problems = append(status.Problems, admin.Problem{
			What: fmt.Sprintf("The grid has %s, not %d.", plural(len(report.Members), "member"), c.Members),
			Do:   "If one is running but not listed, run `filbert status` against its address.",
		})
	}
	return status, nil
}

func (s statusJSON) String() string {
	grid, verdict := "The grid", "is not safe"
	if s.Grid != "" {
		grid = fmt.Sprintf("Grid %q", s.Grid)
	}
	if s.Safe {
		verdict = "is safe"
	}
	rows := table{{"MEMBER", "ID", "ROLES", "PRIMARY", "BACKUP", "ENTRIES", "MEMORY"}}
	for _, m := range s.Members {
		row := []any{m.Addr, m.ID, cmp.Or(strings.Join(m.Roles, ", "), none)}
		if v := m.Vitals; v != nil {
			row = append(row, v.Primaries, v.Backups, v.Entries, fmt.Sprintf("%v of %v", size(v.Bytes), size(v.MaxBytes)))
		} else {
			row = append(row, none, none, none, none)
		}
		rows = append(rows, row)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s: %s.\n\n%v", grid, verdict, plural(len(s.Members), "member"), rows)
	if s.Safe && len(s.Members) < 3 {
		text.WriteString("\nNothing is under way, but it takes three members to go on after any one's crash.\n")
	}
	for _, p := range s.Problems {
		fmt.Fprintf(&text, "\n! %s\n  %s\n", p.What, p.Do)
	}
	return display.Prose(text.String())
}
