package cluster

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	mathrand "math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Below the range of ports that the kernel hands out by itself.
const port = 25701

var firstBlock, spawned = mathrand.Uint32N(blocks), atomic.Uint32{}

const blocks = 224

// nextBlock takes the blocks in turn, so that tests that run side by side never share an address.
func nextBlock() byte { return byte(16 + (firstBlock+spawned.Add(1))%blocks) }

// Processes is a Cluster of copies of the test binary, which must call ServeIfChild.
type Processes struct {
	t       *testing.T
	options Options
	secret  string
	block   byte        // picks this cluster's own part of 127/8
	network *namespaces // nil on loopback

	mu      sync.Mutex
	members map[int]*process
	clocks  map[int]time.Duration
}

// Spawn starts a cluster on loopback. It ends with the test.
func Spawn(t *testing.T, options Options) *Processes { return spawn(t, options, nil) }

// SpawnApart gives each member a network namespace. Where it cannot, it says so
// and uses loopback, on which traffic cannot be filtered.
func SpawnApart(t *testing.T, options Options) *Processes {
	network, err := newNamespaces(t)
	if err != nil {
		t.Logf("no splits and no lost packets in this run: they need root, iproute2, nftables and nsenter: %v", err)
	}
	return spawn(t, options, network)
}

func spawn(t *testing.T, options Options, network *namespaces) *Processes {
	c := &Processes{
		t: t, options: options, secret: rand.Text() + rand.Text(), block: nextBlock(), network: network,
		members: map[int]*process{}, clocks: map[int]time.Duration{},
	}
	t.Cleanup(func() {
		for slot := range c.running() {
			c.Crash(slot)
		}
	})
	slots := make([]int, options.Members)
	for slot := range slots {
		slots[slot] = slot
	}
	c.Start(slots...)
	return c
}

func (c *Processes) ip(slot int) netip.Addr {
	if c.network != nil {
		return namespaceIP(slot)
	}
	host := os.Getpid()%200<<8 + slot + 1
	return netip.AddrFrom4([4]byte{127, c.block, byte(host >> 8), byte(host)})
}

func (c *Processes) addr(slot int) string { return netip.AddrPortFrom(c.ip(slot), port).String() }

func (c *Processes) process(slot int) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members[slot]
}

func (c *Processes) running() map[int]*process {
	c.mu.Lock()
	defer c.mu.Unlock()
	running := maps.Clone(c.members)
	maps.DeleteFunc(running, func(_ int, p *process) bool { return p.doomed.Load() })
	return running
}

// Start implements Cluster. The newcomers' Join names each other and the running members.
func (c *Processes) Start(slots ...int) {
	var join []string
	for _, slot := range slices.AppendSeq(slices.Clone(slots), maps.Keys(c.running())) {
		if join = append(join, c.addr(slot)); c.network != nil {
			require.NoError(c.t, c.network.provide(slot))
		}
	}
	for _, slot := range slots {
		require.NoError(c.t, c.start(slot, join))
	}
}

func (c *Processes) start(slot int, join []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	settings, err := json.Marshal(childConfig{
		Slot: slot, Addr: c.addr(slot), Join: join, Secret: c.secret,
		DataDir: c.options.Dir(slot), SessionTTL: c.options.SessionTTL, Clock: c.clocks[slot], LogLevel: c.options.LogLevel,
	})
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := tethered(self)
	if c.network != nil {
		cmd = c.network.host(slot).command(self)
	}
	// A data race must end the member at once, or kill -9 would hide it.
	cmd.Env = append(os.Environ(), childVariable+"="+string(settings), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = c.options.Log
	p, err := startProcess(cmd, c.options.Events)
	if err != nil {
		return err
	}
	c.members[slot] = p
	return nil
}

// Member implements Cluster.
func (c *Processes) Member(slot int) Member { return c.process(slot) }

// Stop implements Cluster, with SIGTERM.
func (c *Processes) Stop(slot int) error { return c.process(slot).end(syscall.SIGTERM) }

// Crash implements Cluster, with SIGKILL. It fails the test if the member had died by itself.
func (c *Processes) Crash(slot int) {
	p := c.process(slot)
	if err := p.end(syscall.SIGKILL); p.cmd.ProcessState.Exited() {
		c.t.Errorf("the member in slot %d had ended by itself: %v", slot, err)
	}
}

// Pause implements Cluster, with SIGSTOP.
func (c *Processes) Pause(slot int) { c.process(slot).signal(syscall.SIGSTOP) }

// SetClock implements Cluster.
func (c *Processes) SetClock(slot int, offset time.Duration) {
	c.mu.Lock()
	c.clocks[slot] = offset
	c.mu.Unlock()
	c.process(slot).tell(order{Clock: &offset})
}

// CanFilter implements Cluster.
func (c *Processes) CanFilter() bool { return c.network != nil }

// Block implements Cluster.
func (c *Processes) Block(from, to int) { require.NoError(c.t, c.network.block(from, to)) }

// LosePackets implements Cluster.
func (c *Processes) LosePackets(share float64) { require.NoError(c.t, c.network.lose(share)) }

// Delay implements Cluster.
func (c *Processes) Delay(from, to int, d time.Duration) {
	c.process(from).tell(order{Delay: &delay{c.ip(to), d}})
}

// Reset implements Cluster.
func (c *Processes) Reset(a, b int) { c.process(a).tell(order{Reset: new(c.ip(b))}) }

// Heal implements Cluster.
func (c *Processes) Heal() {
	if c.network != nil {
		require.NoError(c.t, c.network.heal())
	}
	for _, p := range c.running() {
		p.signal(syscall.SIGCONT)
		p.tell(order{Delay: &delay{}})
	}
}
