// Command bench measures Filbert beside Redis and etcd. It starts every system as real processes on loopback,
// itself among them as the application, and stops them again. README.md has the method.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

// options are the flags that every mode takes.
type options struct {
	Out     string `default:"results" type:"path" help:"Directory for the table and the chart."`
	Profile string `type:"path" placeholder:"DIR" help:"Write a CPU profile of each Filbert process and measurement here."`
	Brief   bool   `help:"Tiny sizes and times: shows that the mode works, and measures nothing worth reading."`
}

func main() {
	var cli struct {
		Options  options      `embed:""`
		Compare  compareMode  `cmd:"" default:"withargs" help:"Filbert beside Redis and etcd (the default; about five minutes)."`
		Breadth  breadthMode  `cmd:"" help:"Every public call at several sizes; a join, a leave and a failover (about three minutes)."`
		Overload overloadMode `cmd:"" help:"Ten times the callers (about a minute)."`
		App      appMode      `cmd:"" hidden:""`
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command := kong.Parse(&cli,
		kong.Description("Measures Filbert, with real processes on loopback."),
		kong.Vars{"rows": rowNames(), "systems": systemNames()},
		kong.BindTo(ctx, (*context.Context)(nil)))
	command.FatalIfErrorf(command.Run(cli.Options))
}
