package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// This file stands in for an orchestrator and a load balancer. A real service needs none of it.

const instances = 3

func runDemo(ctx context.Context, httpAddr, database string, holdTime time.Duration) error {
	ledger, err := openLedger(database)
	if err != nil {
		return err
	}
	if err := errors.Join(ledger.PingContext(ctx), ledger.Close()); err != nil {
		return fmt.Errorf("opening the database: %w", err)
	}
	listener, err := net.Listen("tcp", httpAddr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -http", err)
	}
	ctx, stop := context.WithCancel(ctx)
	fleet, err := startFleet(ctx, database, holdTime)
	defer fleet.wait()
	defer stop()
	if err != nil {
		return err
	}
	for i, process := range fleet.processes {
		fmt.Printf("instance at http://%s, process %d, grid %s\n", fleet.web[i], process.Process.Pid, fleet.grid[i])
	}
	fmt.Printf("Open http://%s in two browsers, and kill an instance if you like.\n", listener.Addr())
	return serve(ctx, listener, &httputil.ReverseProxy{
		Rewrite:   func(*httputil.ProxyRequest) {},
		Transport: fleet,
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	})
}

type fleet struct {
	web, grid []string
	processes []*exec.Cmd
	transport http.Transport
}

// startFleet returns when every instance is ready. They stop when ctx ends.
func startFleet(ctx context.Context, database string, holdTime time.Duration) (*fleet, error) {
	f := &fleet{transport: http.Transport{MaxIdleConnsPerHost: 1024}}
	self, selfErr := os.Executable()
	addrs, err := freeAddresses(2 * instances)
	if err := errors.Join(selfErr, err); err != nil {
		return f, err
	}
	f.web, f.grid = addrs[:instances], addrs[instances:]
	for i := range instances {
		process := exec.CommandContext(ctx, self, "-http", f.web[i], "-grid", f.grid[i],
			"-join", strings.Join(f.grid, ","), "-hold", holdTime.String())
		process.Env = append(os.Environ(), "BOXOFFICE_DB="+database) // anyone can read arguments, and it may hold a password
		process.Stderr = os.Stderr
		process.Cancel = func() error { return process.Process.Signal(syscall.SIGTERM) }
		if err := process.Start(); err != nil {
			return f, err
		}
		f.processes = append(f.processes, process)
	}
	starting, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	for _, addr := range f.web {
		for !isReady(addr) {
			if time.Sleep(50 * time.Millisecond); starting.Err() != nil {
				return f, errors.New("an instance did not become ready; its reason is above")
			}
		}
	}
	return f, nil
}

func isReady(addr string) bool {
	response, err := http.Get("http://" + addr + "/ready")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func freeAddresses(n int) ([]string, error) {
	addrs := make([]string, n)
	for i := range addrs {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		addrs[i] = listener.Addr().String()
		defer listener.Close()
	}
	return addrs, nil
}

// RoundTrip sends a request to any instance, and again to the next if that one
// has died. All requests are safe to repeat.
func (f *fleet) RoundTrip(r *http.Request) (response *http.Response, err error) {
	var body []byte
	if r.Body != nil {
		defer r.Body.Close()
		if body, err = io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBodyBytes)); err != nil {
			return nil, err
		}
	}
	first := rand.N(instances)
	for i := range instances {
		attempt := r.Clone(r.Context())
		if r.Body != nil {
			attempt.Body = io.NopCloser(bytes.NewReader(body))
		}
		attempt.URL.Scheme, attempt.URL.Host = "http", f.web[(first+i)%instances]
		if response, err = f.transport.RoundTrip(attempt); err == nil {
			break
		}
	}
	return response, err
}

func (f *fleet) wait() {
	f.transport.CloseIdleConnections()
	for _, process := range f.processes {
		_ = process.Wait()
	}
}
