package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
	"github.com/filbertgrid/filbert/internal/admin"
)

// tableRows is how many rows are sorted and lined up together.
const tableRows = 10_000

type mapsCmd struct{}

func (mapsCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	report, err := g.report(ctx, client)
	if err != nil {
		return err
	}
	if report.MapTrouble != "" {
		complain(fmt.Errorf("these sizes may be incomplete: %s", report.MapTrouble))
	}
	type mapJSON struct {
		Name    any   `json:"name"`
		Entries int64 `json:"entries"`
		Bytes   int64 `json:"bytes"`
	}
	var lines []mapJSON
	rows := table{{"MAP", "ENTRIES", "SIZE"}}
	for _, m := range report.Maps {
		lines = append(lines, mapJSON{display.Plain(string(m.Name)), m.Entries, m.Bytes})
		rows = append(rows, []any{display.Text(m.Name), m.Entries, size(m.Bytes)})
	}
	if g.JSON {
		return printJSON(lines...)
	}
	return printText(rows.String())
}

type prefixArgs struct {
	Map admin.Text `arg:"" help:"The map's name."`
	Key admin.Text `arg:"" optional:"" name:"prefix" help:"Only the keys that start with this."`
}

type scanCmd struct{ prefixArgs }

func (c scanCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	header, rows := table{{"KEY", "EXPIRES IN", "VALUE"}}, table{}
	flush := func() error {
		slices.SortFunc(rows, func(a, b []any) int { return cmp.Compare(a[0].(string), b[0].(string)) })
		text := append(header, rows...).String()
		header, rows = nil, nil
		return printText(text)
	}
	for entries, err := range client.Scan(ctx, admin.Key(c.prefixArgs), g.Timeout) {
		if err != nil {
			return err
		}
		var lines []entryJSON
		for _, e := range entries {
			if g.JSON {
				lines = append(lines, entryForScripts(e))
			} else {
				rows = append(rows, []any{display.Text(e.Key), showExpiry(e.Expires), display.Brief(e.Value.Any)})
			}
		}
		if err = printJSON(lines...); len(rows) >= tableRows {
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	if g.JSON {
		return nil
	}
	return flush()
}

func showExpiry(at time.Time) string {
	if at.IsZero() {
		return none
	}
	return showLeft(time.Until(at))
}

type watchCmd struct{ prefixArgs }

func (c watchCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	ctx, stop := untilStopped(ctx)
	defer stop()
	for events, err := range client.Watch(ctx, admin.Key(c.prefixArgs)) {
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return fmt.Errorf("not watching any more: %w", err)
		}
		for _, event := range events {
			if err := c.show(g, event); err != nil {
				return err
			}
		}
	}
	return nil
}

type eventJSON struct {
	Kind string `json:"kind"`
	*entryJSON
	Old any `json:"old,omitempty"`
}

func (c watchCmd) show(g *globals, e admin.Event) error {
	entry := entryForScripts(e.Entry)
	forScripts := eventJSON{e.Kind, &entry, display.Plain(e.Old.Any)}
	key, value, was := display.Text(e.Key), display.Brief(e.Value.Any), "(was "+display.Brief(e.Old.Any)+")"
	var what string
	switch e.Kind {
	case admin.Listening:
		fmt.Fprintf(os.Stderr, "Watching map %q. Ctrl-C stops.\n", c.Map)
		return nil
	case "gap":
		what, forScripts.entryJSON = "some changes were missed here", nil
	case "added":
		what = key + " = " + value
	case "updated", "merged":
		what = key + " = " + value + " " + was
	default:
		what = key + " " + was
	}
	return g.print(forScripts, fmt.Sprintf("%s  %-7s  %s\n", time.Now().Format("15:04:05.000"), e.Kind, what))
}
