package main

import (
	"context"
	"fmt"
	"net"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/dashboard"
	"github.com/filbertgrid/filbert/internal/admin"
)

type uiCmd struct {
	Listen string `default:"127.0.0.1:5700" placeholder:"HOST:PORT" help:"A loopback address for the dashboard. Default: ${default}."`
}

func (c uiCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	ctx, stop := untilStopped(ctx)
	defer stop()
	addr, err := httpAddr(c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if !addr.IP.IsLoopback() {
		return fmt.Errorf("--listen: %q is not a loopback address, and the dashboard has no login; reach it through an SSH tunnel", c.Listen)
	}
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	// A wrong address or Secret is better told here than on the page.
	if err := learnMembers(ctx, client, g.Timeout); err != nil {
		return err
	}
	url := "http://" + listener.Addr().String() + "/"
	if err := g.print(map[string]string{"url": url}, "The dashboard is at "+url+"\n"); err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	if err := serveHTTP(listener, dashboard.New(client)); ctx.Err() == nil {
		return err
	}
	return nil
}
