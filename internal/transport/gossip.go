package transport

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

const maxPacketBytes = 4 << 10

var errUnsealed = errors.New("it was not sealed with this grid's name and Secret")

// SendPacket seals a gossip packet and sends it.
func (t *Transport) SendPacket(to netip.AddrPort, packet []byte) error {
	_, err := t.packets.WriteToUDPAddrPort(t.seal.Seal(nil, nil, packet, nil), to)
	return err
}

// ReceivePackets passes each authentic gossip packet to deliver, until the port closes.
func (t *Transport) ReceivePackets(deliver func(from netip.AddrPort, packet []byte)) {
	sealed := make([]byte, maxPacketBytes)
	for {
		n, from, err := t.packets.ReadFromUDPAddrPort(sealed)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue // some systems report here that an earlier packet bounced
		}
		packet, err := t.seal.Open(nil, nil, sealed[:n], nil)
		if err != nil {
			t.complaints.report("dropped a packet", from.String(), errUnsealed)
			continue
		}
		deliver(netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), packet)
	}
}

// DialGossip opens a stream for memberlist to whoever is at addr.
func (t *Transport) DialGossip(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	s, _, err := t.dial(ctx, addr, forGossip, 0)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// GossipStreams are the streams that peers open with DialGossip.
func (t *Transport) GossipStreams() <-chan net.Conn { return t.gossip }

func (t *Transport) offerGossip(s *stream) {
	select {
	case t.gossip <- s:
	case <-s.ctx.Done():
	}
}
