package main

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridprom"
)

type serveCmd struct {
	Join       joinList      `placeholder:"HOST:PORT,..." help:"The members' addresses, or a name that resolves to them. Without it, a grid of one."`
	Advertise  string        `placeholder:"HOST:PORT" help:"The address that peers dial, where it differs from --addr."`
	Expect     int           `placeholder:"N" help:"How many members must meet to form a new grid. Default: 3, or over half of --join."`
	DataDir    string        `placeholder:"DIR" help:"Keep locks, holds and counters on disk here."`
	SessionTTL time.Duration `placeholder:"DURATION" help:"How long a silent member keeps its locks. Default: 10s."`
	MaxBytes   size          `placeholder:"SIZE" help:"This member's memory for map data. Default: 1GiB."`
	Map        mapSettings   `placeholder:"NAME,SETTING=VALUE,..." help:"A map's ttl, max-idle, max-entries, min-members or codec. Repeat it, or separate maps with semicolons."`
	HTTP       string        `placeholder:"HOST:PORT" help:"Serve /livez, /readyz and /metrics here."`
	Grace      time.Duration `default:"25s" help:"How long the hand-over at a stop may take."`
	LogLevel   slog.Level    `default:"info" help:"debug, info, warn or error."`
}

// joinList keeps each --join as it was given, so that Start can refuse a blank one.
type joinList []string

var _ encoding.TextUnmarshaler = (*joinList)(nil)

func (l *joinList) UnmarshalText(text []byte) error {
	*l = append(*l, string(text))
	return nil
}

func (serveCmd) Help() string {
	return `Three members on one machine, each in a terminal of its own:

    filbert serve --addr 127.0.0.1:5701 --join 127.0.0.1:5701,127.0.0.1:5702,127.0.0.1:5703

and the same with --addr 127.0.0.1:5702 and 127.0.0.1:5703. Off loopback, set a Secret.`
}

func (c serveCmd) Validate() error {
	if c.Grace <= 0 {
		return errors.New("--grace must be above zero, as in 25s: a stop without a hand-over counts as a crash")
	}
	return nil
}

func (c serveCmd) Run(ctx context.Context, g *globals) error {
	ctx, stop := untilStopped(ctx)
	defer stop()
	secret, err := g.secret()
	if err != nil {
		return err
	}
	var probes net.Listener
	if c.HTTP != "" {
		addr, err := httpAddr(c.HTTP)
		if err == nil {
			probes, err = net.ListenTCP("tcp", addr)
		}
		if err != nil {
			return fmt.Errorf("--http: %w", err)
		}
	}
	log := c.logger(g.JSON)
	node, err := grid.Start(ctx, grid.Config{
		Addr: g.Addr, Advertise: c.Advertise, Join: c.Join, Expect: c.Expect, Name: g.Name, Secret: secret,
		DataDir: c.DataDir, SessionTTL: c.SessionTTL, MaxBytes: int64(c.MaxBytes), Maps: c.Map, Logger: log,
	})
	if err != nil {
		return inTermsOfFlags(err)
	}
	log.Info("filbert: listening", "addr", node.Addr())
	failed := make(chan error, 1)
	if probes != nil {
		log.Info("filbert: serving probes and metrics", "http", probes.Addr().String())
		go func() { failed <- serveHTTP(probes, probeHandler(node)) }() // through the hand-over too
	}
	select {
	case <-ctx.Done():
	case err = <-failed:
	}

	log.Info("filbert: handing over and stopping")
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Grace)
	defer cancel()
	return errors.Join(err, node.Shutdown(leaving))
}

func (c serveCmd) logger(asJSON bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if asJSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// inTermsOfFlags rewords a complaint about grid.Config for someone who has none.
func inTermsOfFlags(err error) error {
	return errors.New(strings.NewReplacer(
		"Config.Addr", "--addr", "Config.Advertise", "--advertise", "Config.Join", "--join", "Config.Expect", "--expect",
		"Config.Name", "--name", "Config.Secret", "the Secret ($FILBERT_SECRET or --secret-file)",
		"Config.DataDir", "--data-dir", "Config.SessionTTL", "--session-ttl", "Config.Maps", "--map",
		"*time.Second", "s",
	).Replace(err.Error()))
}

func probeHandler(node *grid.Node) http.Handler {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(gridprom.NewCollector(node),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := node.Healthy(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	return mux
}
