package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
	"github.com/filbertgrid/filbert/internal/admin"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// globals are the flags of every command.
type globals struct {
	Addr       string        `default:"127.0.0.1:5701" placeholder:"HOST:PORT" help:"A member's address, or several with commas; for serve, the address to listen on. Default: ${default}."`
	Name       string        `placeholder:"NAME" help:"The grid's name, if it has one."`
	SecretFile *string       `placeholder:"FILE" help:"A file that holds the Secret."`
	Timeout    time.Duration `default:"10s" help:"How long to wait for an answer."`
	JSON       bool          `help:"Print JSON, for scripts."`
}

func (g *globals) Validate() error {
	if g.Timeout <= 0 {
		return errors.New("--timeout must be above zero, as in 10s")
	}
	return nil
}

func readAtMost(r io.Reader, limit int) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(content) > limit {
		return nil, fmt.Errorf("it is over the limit of %s", size(limit))
	}
	return content, err
}

// client is handed to the commands that ask for one. Its connection ends with
// the process.
func (g *globals) client() (*admin.Client, error) {
	secret, err := g.secret()
	if err != nil {
		return nil, err
	}
	target := admin.Target{Network: transport.OS{}, Grid: strings.TrimSpace(g.Name), Secret: secret}
	for _, text := range base.SplitList(g.Addr) {
		address, err := transport.ParseAddress(text)
		if err != nil {
			return nil, exitError{exitUsage, fmt.Errorf("--addr: %w", err)}
		}
		target.Addrs = append(target.Addrs, address)
	}
	if len(target.Addrs) == 0 {
		return nil, exitError{exitUsage, errors.New("--addr is empty; give a member's host:port")}
	}
	return admin.NewClient(target), nil
}

// patient bounds one question by --timeout.
func (g *globals) patient(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, g.Timeout)
}

// report is the Report of a member that has joined.
func (g *globals) report(ctx context.Context, client *admin.Client) (admin.Report, error) {
	ctx, cancel := g.patient(ctx)
	defer cancel()
	report, err := client.Report(ctx)
	if err == nil && report.Waiting != "" {
		err = fmt.Errorf("the member has not joined a grid: %s", report.Waiting)
	}
	return report, err
}

// consent is for the commands that can do harm. It has no variable, so that it
// is never given by accident.
type consent struct {
	Yes bool `short:"y" env:"-" help:"Do not ask first."`
}

// confirm shows the plan, and fails unless the operator agrees to it.
func (c consent) confirm(plan string) error {
	fmt.Fprintln(os.Stderr, display.Prose(plan))
	if c.Yes {
		return nil
	}
	fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
	answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case answer == "y" || answer == "yes":
		return nil
	case answer == "" && err != nil:
		fmt.Fprintln(os.Stderr)
		return errors.New("no answer, so nothing was changed; a script can pass --yes")
	}
	return errors.New("nothing was changed")
}
