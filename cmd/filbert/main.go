package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
	"github.com/filbertgrid/filbert/internal/admin"
)

type commandLine struct {
	globals

	Serve   serveCmd   `cmd:"" group:"Grid" help:"Run a member, until SIGTERM or Ctrl-C."`
	Status  statusCmd  `cmd:"" group:"Grid" help:"Show the members, what is wrong, and what to do."`
	UI      uiCmd      `cmd:"" group:"Grid" help:"Serve a live, read-only dashboard on this machine."`
	Recover recoverCmd `cmd:"" group:"Grid" help:"Bring locks back after most voters are gone for good."`

	Maps   mapsCmd   `cmd:"" group:"Maps" help:"List the maps and their sizes."`
	Get    getCmd    `cmd:"" group:"Maps" help:"Print an entry's value."`
	Put    putCmd    `cmd:"" group:"Maps" help:"Write an entry."`
	Remove removeCmd `cmd:"" group:"Maps" help:"Remove an entry, and free its lock if it has one."`
	Scan   scanCmd   `cmd:"" group:"Maps" help:"List a map's entries."`
	Watch  watchCmd  `cmd:"" group:"Maps" help:"Print a map's changes as they happen."`

	Locks  locksCmd  `cmd:"" group:"Locks" help:"List the locks that are held."`
	Lock   lockCmd   `cmd:"" group:"Locks" help:"Run a command while holding a lock."`
	Unlock unlockCmd `cmd:"" group:"Locks" help:"Take a lock away from its holder."`

	Version versionCmd `cmd:"" help:"Print the version."`
	Guard   guardCmd   `cmd:"" hidden:""`
}

const description = `Runs a member of a Filbert grid, or looks inside a running grid without joining it.

The Secret comes from $FILBERT_SECRET or --secret-file, never from an argument.`

// Exit statuses. The last five are those of `lock`, and unlikely to be its command's.
const (
	exitFailed     = 1
	exitUsage      = 2
	exitNo         = 3 // no such entry, not locked, not safe
	exitBusy       = 75
	exitLeaseLost  = 76
	exitLockFailed = 125
	exitCannotRun  = 126
	exitNoCommand  = 127
)

// exitError ends the program with a status, and with a message if it has a cause.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

func main() {
	if err := run(os.Args[1:]); err != nil {
		exit := exitError{exitFailed, err}
		errors.As(err, &exit)
		if exit.cause != nil {
			complain(exit.cause)
		}
		os.Exit(exit.status)
	}
}

func run(args []string) error {
	var line commandLine
	parser := kong.Must(&line, kong.Name("filbert"), kong.Description(description),
		kong.DefaultEnvars("FILBERT"),
		kong.KindMapper(reflect.String, kong.MapperFunc(exactString)),
		kong.TypeMapper(reflect.TypeFor[admin.Text](), kong.MapperFunc(exactString)),
		kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(decodeDuration)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return usageError(err, args)
	}
	command.BindTo(context.Background(), (*context.Context)(nil))
	if err := command.BindToProvider(line.client); err != nil {
		return err
	}
	return command.Run(&line.globals)
}

// exactString keeps an argument's bytes. Kong's own decoder goes through JSON,
// which would change a key that is not UTF-8.
func exactString(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err == nil {
		target.SetString(token.String())
	}
	return err
}

func complain(err error) {
	text := strings.ReplaceAll(err.Error(), "filbert: ", "")
	if errors.Is(err, admin.ErrUnreachable) {
		text += "\nCheck --addr, --name and the Secret ($FILBERT_SECRET or --secret-file)."
	}
	fmt.Fprintln(os.Stderr, "filbert: "+display.Prose(text))
}

// untilStopped ends at the first SIGTERM or Ctrl-C. A second one kills.
func untilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

type versionCmd struct{}

func (versionCmd) Run(g *globals) error {
	version := "(unknown)"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = build.Main.Version
	}
	return g.print(map[string]string{"version": version, "go": runtime.Version()},
		fmt.Sprintf("filbert %s (%s)\n", version, runtime.Version()))
}
