// Command boxoffice sells the seats of one show from several instances that
// share a Filbert grid and a database. Without -grid it starts three of itself
// behind a small load balancer.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

func main() {
	httpAddr := flag.String("http", "127.0.0.1:8080", "address of the web page")
	gridAddr := flag.String("grid", "", "run one instance, with this address for the grid")
	var join []string
	flag.Func("join", "with -grid: the instances' grid addresses, separated by commas", func(list string) error {
		join = append(join, list)
		return nil
	})
	database := flag.String("db", "", "a SQLite file, or a postgres:// URL; by default $BOXOFFICE_DB, or else boxoffice.db")
	holdTime := flag.Duration("hold", 2*time.Minute, "how long picked seats are held")
	flag.Parse()
	*database = cmp.Or(*database, os.Getenv("BOXOFFICE_DB"), "boxoffice.db")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	switch {
	case flag.NArg() > 0:
		err = errors.New("it takes only flags; write a list without spaces, and see -help")
	case *holdTime < time.Second:
		err = errors.New("-hold must be 1s or more")
	case *gridAddr == "" && join != nil:
		err = errors.New("-join needs -grid, this instance's own address")
	case *gridAddr == "":
		err = runDemo(ctx, *httpAddr, *database, *holdTime)
	default:
		cfg := grid.Config{Addr: *gridAddr, Join: join, Secret: os.Getenv("FILBERT_SECRET")}
		err = runInstance(ctx, *httpAddr, cfg, *database, *holdTime)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "boxoffice:", err)
		os.Exit(1)
	}
}

func runInstance(ctx context.Context, httpAddr string, cfg grid.Config, database string, holdTime time.Duration) error {
	ledger, err := openLedger(database)
	if err != nil {
		return err
	}
	defer ledger.Close()
	node, err := grid.Start(ctx, cfg)
	if err != nil {
		return err
	}
	// After the web server has stopped: hands this instance's share to the others.
	defer node.Close()

	office, err := openOffice(ctx, node, ledger, holdTime)
	if err != nil {
		return err
	}
	hall, err := watchHall(ctx, office.seats.Map())
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", httpAddr)
	if err != nil {
		return err
	}
	return serve(ctx, listener, routes(ctx, office, hall))
}

// serve answers requests until ctx ends, and then lets the running ones finish.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.Background(), 4*time.Second)
		defer cancel()
		if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		return server.Close()
	}
}
