//go:build unix

package job

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Job is a running command and its guard.
type Job struct {
	command, guard *exec.Cmd
	orders         io.WriteCloser // to the guard
	// family reaches its end once the command and its children, which inherit
	// the pipe's other end, have all exited.
	family    *os.File
	grace     time.Duration
	signals   chan os.Signal
	signalled atomic.Bool
	terminal  int // the group that gets the terminal back, if it was lent

	mu   sync.Mutex
	over bool // the guard is reaped, so the group's ID may be another's
}

// Start runs command on this process's standard streams, to be killed at
// deadline. guardArgs make this program call Guard. grace is the time between
// Stop and the kill.
func Start(command *exec.Cmd, guardArgs []string, deadline time.Time, grace time.Duration) (*Job, error) {
	j := &Job{command: command, grace: grace, signals: make(chan os.Signal, 1)}
	if err := j.startGuard(guardArgs); err != nil {
		return nil, fmt.Errorf("starting the command's guard: %w", err)
	}
	j.AllowUntil(deadline)
	if err := j.startCommand(); err != nil {
		j.dismissGuard()
		return nil, err
	}
	return j, nil
}

func (j *Job) startGuard(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	j.guard = exec.Command(self, args...)
	j.guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if j.orders, err = j.guard.StdinPipe(); err != nil {
		return err
	}
	ready, err := j.guard.StdoutPipe()
	if err != nil {
		return err
	}
	if err := j.guard.Start(); err != nil {
		return err
	}
	_, err = ready.Read(make([]byte, 1))
	return err
}

func (j *Job) startCommand() error {
	family, inherited, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = inherited.Close() }()
	j.family = family
	j.command.Stdin, j.command.Stdout, j.command.Stderr = os.Stdin, os.Stdout, os.Stderr
	j.command.ExtraFiles = []*os.File{inherited}
	j.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: j.guard.Process.Pid}
	if ownGroup, lend := terminalToLend(); lend {
		j.terminal, j.command.SysProcAttr.Foreground = ownGroup, true
		// The command inherits this. Suspended alone, it would leave the shell waiting.
		signal.Ignore(syscall.SIGTSTP)
	}
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(j.signals, s)
		}
	}
	return j.command.Start()
}

// AllowUntil moves the moment at which the guard kills the job.
func (j *Job) AllowUntil(deadline time.Time) {
	if _, err := fmt.Fprintln(j.orders, int64(time.Until(deadline))); err != nil {
		j.signal(syscall.SIGKILL) // it must not run unguarded
	}
}

// Stop sends the job SIGTERM, and has it killed after the grace.
func (j *Job) Stop() {
	j.signal(syscall.SIGTERM)
	j.AllowUntil(time.Now().Add(j.grace))
}

// Wait passes this process's signals on until the command has ended, and
// returns its status as a shell would. A job that was signalled is killed to
// its last process. One that ended by itself keeps what it left in the background.
func (j *Job) Wait() int {
	go func() {
		for s := range j.signals {
			number, _ := s.(syscall.Signal)
			j.signal(number)
		}
	}()
	_ = j.command.Wait() // the state says more
	state, _ := j.command.ProcessState.Sys().(syscall.WaitStatus)
	if j.signalled.Load() || state.Signaled() {
		_ = j.family.SetReadDeadline(time.Now().Add(j.grace))
		_, _ = io.Copy(io.Discard, j.family)
		j.signal(syscall.SIGKILL)
	}
	j.dismissGuard()
	if state.Signaled() {
		return 128 + int(state.Signal())
	}
	return state.ExitStatus()
}

func (j *Job) signal(s syscall.Signal) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.over {
		j.signalled.Store(true)
		_ = syscall.Kill(-j.guard.Process.Pid, s)
	}
}

func (j *Job) dismissGuard() {
	j.mu.Lock()
	j.over = true
	j.mu.Unlock()
	signal.Stop(j.signals)
	close(j.signals)
	if j.terminal != 0 {
		takeTerminalBack(j.terminal)
	}
	_ = j.guard.Process.Kill()
	_ = j.guard.Wait()
}
