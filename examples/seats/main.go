// Command seats runs Filbert's main job on three real processes: 1,700 users
// rush for 510 seats while one process is killed, some pay, and the others'
// holds expire. It checks every stage, and exits with 1 if one is wrong.
//
// instance.go is the part that a service would have; the rest drives and checks it.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	instances = 3
	users     = 1700
	holdTime  = 8 * time.Second
	giveUp    = 19 * time.Second
)

func main() {
	var err error
	if addr := os.Getenv(addrVariable); addr != "" {
		err = serveInstance(addr, []string{os.Getenv(joinVariable)})
	} else {
		kill := flag.Bool("kill", true, "kill the leader's process in the middle of the rush")
		flag.Parse()
		err = run(os.Stdout, *kill)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "seats:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, kill bool) error {
	s := &sale{out: out, fleet: new(fleet), kill: kill}
	defer s.fleet.stop()
	if err := s.fleet.start(instances); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- s.run() }()
	select {
	case err := <-done:
		return err
	case <-time.After(giveUp):
		return fmt.Errorf("not done after %v", giveUp)
	}
}
