package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
)

// print writes forScripts as one line of JSON under --json, or else forPeople.
func (g *globals) print(forScripts any, forPeople string) error {
	if g.JSON {
		return printJSON(forScripts)
	}
	return printText(forPeople)
}

func printText(text string) error {
	_, err := io.WriteString(os.Stdout, text)
	return err
}

func printJSON[T any](lines ...T) error {
	var out strings.Builder
	for _, line := range lines {
		text, err := display.JSON(line)
		if err != nil {
			return err
		}
		out.WriteString(text + "\n")
	}
	return printText(out.String())
}

// table lines its cells up. They must have been through package display.
type table [][]any

func (t table) String() string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = fmt.Sprint(cell)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a Builder cannot fail
	return out.String()
}

// none fills a cell that has nothing to show.
const none = "-"

func showLeft(d time.Duration) string {
	if d < time.Minute {
		return max(d, 0).Round(time.Second / 10).String()
	}
	return d.Round(time.Second).String()
}

func plural(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}
