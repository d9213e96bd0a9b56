package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// child is a process that this one started.
type child struct {
	cmd   *exec.Cmd
	log   string // the file that takes its output
	usage *process.Process
}

// spawn starts cmd, with its output in a new file in dir.
func spawn(cmd *exec.Cmd, dir string) (*child, error) {
	log, err := os.CreateTemp(dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.Stderr, cmd.Dir, cmd.SysProcAttr = log, dir, dieWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &child{cmd: cmd, log: log.Name(), usage: &process.Process{Pid: int32(cmd.Process.Pid)}}, nil
}

// kill ends the process as a crash would. It may be called again.
func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

func (c *child) output() string {
	text, err := os.ReadFile(c.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// usage is what some processes have used between them.
type usage struct {
	cpu      time.Duration
	resident float64 // bytes
}

func usageOf(children []*child) (usage, error) {
	var sum usage
	for _, c := range children {
		times, timesErr := c.usage.Times()
		memory, memoryErr := c.usage.MemoryInfo()
		if err := errors.Join(timesErr, memoryErr); err != nil {
			return usage{}, err
		}
		sum.cpu += time.Duration((times.User + times.System) * float64(time.Second))
		sum.resident += float64(memory.RSS)
	}
	return sum, nil
}

// freeAddresses returns n different loopback addresses on which nothing listens.
func freeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}

// eventually repeats try until it succeeds or the time is up.
func eventually(ctx context.Context, within time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if ended := sleep(ctx, 25*time.Millisecond); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
