package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
	"github.com/filbertgrid/filbert/internal/admin"
)

type recoverCmd struct{ consent }

func (recoverCmd) Help() string {
	return "Restarts locks, holds and counters from the most advanced copy among the members that are left. " +
		"First make sure that the missing members are dead, and not merely cut off."
}

const recoveryPlan = `Locks, holds and counters are down: %s.
The members that are left: %s.

This restarts them from the most advanced copy that these members have.
  - Every lease ends. Holds stay.
  - The latest grants, holds and counter changes may be lost.
  - If the missing members are only cut off, both sides will grant the same locks.`

func (c recoverCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	report, err := g.report(ctx, client)
	if err != nil {
		return err
	}
	if report.LockTrouble == "" {
		return errors.New("the locks have a leader and a majority, so there is nothing to recover")
	}
	var survivors []string
	for _, m := range report.Members {
		survivors = append(survivors, m.Addr)
	}
	if err := c.confirm(fmt.Sprintf(recoveryPlan, report.LockTrouble, strings.Join(survivors, ", "))); err != nil {
		return err
	}
	ctx, cancel := g.patient(ctx)
	defer cancel()
	recovery, err := client.Recover(ctx)
	if err != nil {
		return err
	}
	return g.print(recovery, display.Prose("Recovered: "+recovery.Warning+"\n"))
}
