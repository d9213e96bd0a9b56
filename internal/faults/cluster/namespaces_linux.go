package cluster

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// TCP is made to lose this much less than gossip, so that it slows down but
// stays alive.
const tcpLossRatio = 25

// namespaces is a network of its own: a bridge in one namespace, and a
// namespace for each slot plugged into it. Nothing leads out of it, and the
// machine's own interfaces and firewall are left alone.
type namespaces struct {
	t   *testing.T
	hub namespace

	mu    sync.Mutex
	hosts map[int]namespace
}

// namespace is the process that holds one. It has no name, so it ends with
// that process however the test ends.
type namespace struct{ pid string }

func namespaceIP(slot int) netip.Addr { return netip.AddrFrom4([4]byte{10, 77, 0, byte(slot + 1)}) }

func newNamespace(t *testing.T) (namespace, error) {
	holder := tethered("sleep", "infinity")
	holder.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	if err := holder.Start(); err != nil {
		return namespace{}, err
	}
	t.Cleanup(func() {
		_ = holder.Process.Kill()
		_ = holder.Wait()
	})
	return namespace{strconv.Itoa(holder.Process.Pid)}, nil
}

func (n namespace) command(args ...string) *exec.Cmd {
	return tethered(append([]string{"nsenter", "--net", "--target", n.pid}, args...)...)
}

func (n namespace) script(script string, args ...string) error {
	cmd := n.command(args...)
	cmd.Stdin = strings.NewReader(script + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", args[0], err, output)
	}
	return nil
}

func (n namespace) ip(script string) error  { return n.script(script, "ip", "-batch", "-") }
func (n namespace) nft(script string) error { return n.script(script, "nft", "-f", "-") }

func newNamespaces(t *testing.T) (*namespaces, error) {
	hub, err := newNamespace(t)
	if err != nil {
		return nil, err
	}
	if err := hub.ip("link add hub up type bridge"); err != nil {
		return nil, err
	}
	n := &namespaces{t: t, hub: hub, hosts: map[int]namespace{}}
	if err := n.provide(0); err != nil {
		return nil, err
	}
	return n, nil
}

// provide makes a slot's namespace, unless it has one.
func (n *namespaces) provide(slot int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, exists := n.hosts[slot]; exists {
		return nil
	}
	host, err := newNamespace(n.t)
	if err != nil {
		return err
	}
	n.hosts[slot] = host
	if err := n.hub.ip(fmt.Sprintf("link add slot%d up master hub type veth peer name eth0 netns %s", slot, host.pid)); err != nil {
		return err
	}
	if err := host.ip(fmt.Sprintf("address add %s/24 dev eth0\nlink set eth0 up\nlink set lo up", namespaceIP(slot))); err != nil {
		return err
	}
	// Dropping on arrival is silent; on departure the sender would get an error.
	return host.nft("table ip faults { chain input { type filter hook input priority 0; }; }")
}

func (n *namespaces) host(slot int) namespace {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.hosts[slot]
}

func (n *namespaces) block(from, to int) error {
	return n.host(to).nft(fmt.Sprintf("add rule ip faults input ip saddr %s drop", namespaceIP(from)))
}

func (n *namespaces) lose(share float64) error {
	const rule = "add rule ip faults input ip protocol %s numgen random mod 10000 < %d drop\n"
	lost := int(share * 10000)
	return n.everywhere(fmt.Sprintf(rule+rule, "udp", lost, "tcp", lost/tcpLossRatio))
}

func (n *namespaces) heal() error { return n.everywhere("flush chain ip faults input") }

func (n *namespaces) everywhere(rules string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, host := range n.hosts {
		if err := host.nft(rules); err != nil {
			return err
		}
	}
	return nil
}
