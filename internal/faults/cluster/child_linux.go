package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/internal/faults/agent"
	"github.com/filbertgrid/filbert/internal/faults/history"
	"github.com/filbertgrid/filbert/internal/rig"
)

// childVariable holds the childConfig of a test binary that is to be a member.
const childVariable = "FILBERT_FAULTS_MEMBER"

type childConfig struct {
	Slot       int
	Addr       string
	Join       []string
	Secret     string
	DataDir    string
	SessionTTL time.Duration
	Clock      time.Duration
	LogLevel   slog.Level
}

// order is a line on a child's standard input. One field is set.
type order struct {
	Request *history.Request `json:",omitempty"`
	Clock   *time.Duration   `json:",omitempty"`
	Delay   *delay           `json:",omitempty"`
	Reset   *netip.Addr      `json:",omitempty"`
}

type delay struct {
	To netip.Addr // all, if not valid
	By time.Duration
}

// report is a line on a child's standard output: a reply or an event.
type report struct {
	ID    int            `json:",omitempty"`
	Reply *history.Reply `json:",omitempty"`
	Event *history.Event `json:",omitempty"`
}

// lines writes JSON from many goroutines, unbuffered, so that kill -9 loses
// nothing that was written.
type lines struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *lines) write(v any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return json.NewEncoder(l.out).Encode(v)
}

// ServeIfChild belongs at the top of TestMain. In a process that Spawn started
// it runs a member, and exits on SIGTERM or when its parent has gone.
func ServeIfChild() {
	settings, isChild := os.LookupEnv(childVariable)
	if !isChild {
		return
	}
	if err := serve(settings); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type child struct {
	agent   *agent.Agent
	reports lines
	network *unreliable
	clock   atomic.Int64
	calls   sync.RWMutex // read-locked by each running call
}

func serve(settings string) error {
	var cfg childConfig
	if err := json.Unmarshal([]byte(settings), &cfg); err != nil {
		return err
	}
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	c := &child{reports: lines{out: os.Stdout}, network: newUnreliable()}
	c.clock.Store(int64(cfg.Clock))
	surroundings := &rig.Rig{
		Network: c.network,
		Wall:    func() time.Time { return time.Now().Add(time.Duration(c.clock.Load())) },
	}
	node, err := grid.Start(rig.With(context.Background(), surroundings), grid.Config{
		Addr: cfg.Addr, Join: cfg.Join, Expect: 3, Secret: cfg.Secret,
		DataDir: cfg.DataDir, SessionTTL: cfg.SessionTTL, Logger: logger(os.Stderr, cfg.LogLevel, cfg.Slot),
	})
	if err != nil {
		return err
	}
	c.agent = agent.New(node, func(e history.Event) { _ = c.reports.write(report{Event: &e}) })

	orphaned := make(chan error, 1)
	go func() { orphaned <- c.obey(os.Stdin) }()
	select {
	case err := <-orphaned:
		return errors.Join(errors.New("the test has gone"), err)
	case <-terminated.Done():
		defer c.calls.Lock() // so that every running call is answered
		return node.Close()
	}
}

func (c *child) obey(orders io.Reader) error {
	for in := json.NewDecoder(orders); ; {
		var o order
		switch err := in.Decode(&o); {
		case err != nil:
			return err
		case o.Clock != nil:
			c.clock.Store(int64(*o.Clock))
		case o.Delay != nil:
			c.network.delay(*o.Delay)
		case o.Reset != nil:
			c.network.reset(*o.Reset)
		default:
			go c.call(*o.Request)
		}
	}
}

func (c *child) call(q history.Request) {
	c.calls.RLock()
	defer c.calls.RUnlock()
	reply := c.agent.Do(q)
	_ = c.reports.write(report{ID: q.ID, Reply: &reply}) // fails only when the test has gone
}
