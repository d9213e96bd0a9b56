package transport

import (
	"context"
	"crypto/cipher"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/filbertgrid/filbert/internal/base"
)

// Config describes one end of the grid's traffic.
type Config struct {
	Network   Network
	Listen    netip.AddrPort // zero opens no port: a grid of one, or a client
	Advertise netip.AddrPort // zero is Listen; port 0 is the port that was opened
	Grid      string
	Secret    string
	Alone     bool // a grid of one lets only operators' clients in
	Logger    *slog.Logger
}

// Transport is one member's port and its connections.
type Transport struct {
	cfg  Config
	self base.MemberID
	addr netip.AddrPort
	tls  *tls.Config // nil without a Secret
	seal cipher.AEAD

	listener   net.Listener // nil without a port, like packets
	packets    PacketConn
	gossip     chan net.Conn
	strangers  strangers
	complaints complaints

	// Registered before Serve, and only read after it.
	handlers [256]func(Request)
	preview  preview
	turn     turn
	onLink   []func(base.MemberID, bool)
	onKnock  func(base.MemberID, netip.AddrPort)

	links linkSet

	ctx     context.Context // ends at Close, and takes every connection with it
	cancel  context.CancelFunc
	spawnMu sync.RWMutex // keeps a goroutine from starting once Close waits
	running sync.WaitGroup
	slow    atomic.Int64 // slow handlers at work
}

// New opens the port. Nothing is accepted until Serve.
func New(cfg Config) (*Transport, error) {
	t := &Transport{cfg: cfg, self: base.NewMemberID(), gossip: make(chan net.Conn)}
	t.cfg.Secret = "" // only the keys are kept, so that no printout can show it
	t.complaints.log = cfg.Logger
	var err error
	if t.seal, err = packetSeal(cfg.Secret, cfg.Grid); err != nil {
		return nil, fmt.Errorf("deriving the gossip key: %w", err)
	}
	if cfg.Secret != "" {
		if t.tls, err = mutualTLS(cfg.Secret); err != nil {
			return nil, fmt.Errorf("deriving certificates: %w", err)
		}
	}
	if cfg.Listen.IsValid() {
		if t.listener, t.packets, err = cfg.Network.Listen(cfg.Listen); err != nil {
			return nil, err
		}
		t.addr = advertised(cfg, endpointOf(t.listener.Addr()).Port())
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t, nil
}

func advertised(cfg Config, opened uint16) netip.AddrPort {
	switch {
	case !cfg.Advertise.IsValid():
		return netip.AddrPortFrom(cfg.Listen.Addr(), opened)
	case cfg.Advertise.Port() == 0:
		return netip.AddrPortFrom(cfg.Advertise.Addr(), opened)
	}
	return cfg.Advertise
}

// Self is this member's ID.
func (t *Transport) Self() base.MemberID { return t.self }

// Addr is the address that peers dial. It is zero without a port.
func (t *Transport) Addr() netip.AddrPort { return t.addr }

// Network is the network beneath.
func (t *Transport) Network() Network { return t.cfg.Network }

// Serve starts to accept connections. Handlers and hooks are fixed from here on.
func (t *Transport) Serve() {
	if t.listener != nil {
		t.spawn(t.acceptAll)
		t.spawn(t.watchLinks)
	}
}

// Leave closes the port, and ends each call link only after what was already
// sent on it has been handled, so that no peer is left unsure of a call.
func (t *Transport) Leave(ctx context.Context) {
	t.closePort()
	links := t.links.all()
	for _, l := range links {
		l.sayGoodbye()
	}
	for _, l := range links {
		select {
		case <-l.ctx.Done():
		case <-ctx.Done():
		}
	}
}

// Close breaks every connection and waits for the transport's goroutines.
func (t *Transport) Close() {
	t.closePort() // first, so that a peer's redial is refused
	t.spawnMu.Lock()
	t.cancel()
	t.spawnMu.Unlock()
	t.running.Wait()
}

func (t *Transport) closePort() {
	if t.listener != nil {
		_ = t.listener.Close()
		_ = t.packets.Close()
	}
}

// spawn runs work on a goroutine that Close waits for, unless it is too late.
func (t *Transport) spawn(work func()) bool {
	t.spawnMu.RLock()
	defer t.spawnMu.RUnlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running.Go(work)
	return true
}
