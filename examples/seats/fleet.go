package main

import (
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
)

// A process that finds these variables is an instance.
const (
	addrVariable = "SEATS_INSTANCE_ADDR"
	joinVariable = "SEATS_INSTANCE_JOIN"
)

// fleet is the running instances, with a load balancer in front.
type fleet struct {
	addrs     []string
	processes []*exec.Cmd
	clients   []*rpc.Client
	repeats   atomic.Int64
}

func (f *fleet) start(instances int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if f.addrs, err = freeAddresses(instances); err != nil {
		return err
	}
	for _, addr := range f.addrs {
		process := exec.Command(self)
		process.Env = append(os.Environ(), addrVariable+"="+addr, joinVariable+"="+strings.Join(f.addrs, ","))
		process.Stderr = os.Stderr
		requests, inErr := process.StdinPipe()
		answers, outErr := process.StdoutPipe()
		if err := errors.Join(inErr, outErr, process.Start()); err != nil {
			return err
		}
		f.processes = append(f.processes, process)
		f.clients = append(f.clients, rpc.NewClient(duplex{answers, requests}))
	}
	return nil
}

func freeAddresses(n int) (addrs []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // only at the end, so that the ports differ
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}

// call asks instance i, or the next one if that has died.
func call[Q, A any](f *fleet, i int, method string, question Q) (answer A, err error) {
	for attempt := range f.clients {
		err = f.clients[(i+attempt)%len(f.clients)].Call("Instance."+method, question, &answer)
		if _, answered := errors.AsType[rpc.ServerError](err); err == nil || answered {
			break
		}
		f.repeats.Add(1)
	}
	return answer, err
}

func (f *fleet) kill(addr string) error {
	i := slices.Index(f.addrs, addr)
	if i < 0 {
		return fmt.Errorf("no instance runs at %q", addr)
	}
	return f.processes[i].Process.Kill()
}

func (f *fleet) stop() {
	for _, process := range f.processes {
		_ = process.Process.Kill()
		_ = process.Wait()
	}
}
