package cluster

import (
	"encoding/json"
	"io"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// process is a member in a child process.
type process struct {
	cmd    *exec.Cmd
	orders lines
	doomed atomic.Bool   // it has been told to end
	ended  chan struct{} // closed once all its reports are in
	exit   error

	mu      sync.Mutex
	waiting map[int]chan history.Reply
}

// tethered makes a command that the kernel kills with this process, even while it is stopped.
func tethered(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func startProcess(cmd *exec.Cmd, events func(history.Event)) (*process, error) {
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	reports, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, orders: lines{out: orders}, ended: make(chan struct{}), waiting: map[int]chan history.Reply{}}
	go p.follow(reports, events)
	return p, nil
}

func (p *process) follow(reports io.Reader, events func(history.Event)) {
	for in := json.NewDecoder(reports); ; {
		var r report
		if in.Decode(&r) != nil {
			break
		}
		if r.Event != nil {
			events(*r.Event)
			continue
		}
		p.mu.Lock()
		p.waiting[r.ID] <- *r.Reply
		delete(p.waiting, r.ID)
		p.mu.Unlock()
	}
	p.exit = p.cmd.Wait()
	close(p.ended)
}

func (p *process) Do(q history.Request) history.Reply {
	answer := make(chan history.Reply, 1)
	p.mu.Lock()
	p.waiting[q.ID] = answer
	p.mu.Unlock()
	if p.orders.write(order{Request: &q}) != nil {
		return neverSent
	}
	select {
	case reply := <-answer:
		return reply
	case <-p.ended:
		if len(answer) > 0 {
			return <-answer
		}
		return cutShort
	}
}

// tell and signal have nothing to do once the process has ended.
func (p *process) tell(o order)            { _ = p.orders.write(o) }
func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *process) end(s syscall.Signal) error {
	p.doomed.Store(true)
	p.signal(s)
	<-p.ended
	return p.exit
}
