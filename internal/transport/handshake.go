package transport

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// A connection opens with a preamble from each end, in the clear, so that both
// can name a mismatch. TLS follows if there is a Secret, then a hello each.
const (
	magic = "FLBT"
	// protocolVersion rises when a release would misread the last one's messages,
	// or apply a command of the locks differently.
	protocolVersion  = 4
	maxHelloBytes    = 4 << 10
	handshakeTimeout = 3 * time.Second
)

// ErrRefused means that the member sought is certainly not at the address:
// nothing listens there, or something else does.
var ErrRefused = errors.New("refused")

// purpose is what a connection is for.
type purpose byte

const (
	forCalls purpose = iota + 1
	forKnock         // learn who is there, and ask to be dialled back
	forBulk
	forGossip
	forAdmin
)

type hello struct {
	purpose  purpose
	from, to base.MemberID // to is zero for "whoever is there"
	grid     string
	addr     netip.AddrPort // where the sender is dialled; a client has none
	refusal  string         // in an answer, why the connection ends here
}

func (h hello) encode() []byte {
	b := []byte{0, 0, byte(h.purpose)}
	b = wire.AppendFixed(wire.AppendFixed(b, uint64(h.from)), uint64(h.to))
	addr, _ := h.addr.MarshalBinary()
	b = wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(b, h.grid), addr), h.refusal)
	binary.LittleEndian.PutUint16(b, uint16(len(b)-2))
	return b
}

func readHello(conn io.Reader) (hello, error) {
	var prefix [2]byte
	if _, err := io.ReadFull(conn, prefix[:]); err != nil {
		return hello{}, err
	}
	size := binary.LittleEndian.Uint16(prefix[:])
	if size > maxHelloBytes {
		return hello{}, fmt.Errorf("its handshake claims %d bytes, past the limit of %d", size, maxHelloBytes)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(conn, body); err != nil {
		return hello{}, err
	}
	r := wire.NewReader(body)
	h := hello{purpose: purpose(r.Byte()), from: base.MemberID(r.Fixed()), to: base.MemberID(r.Fixed()), grid: r.Text()}
	if h.addr.UnmarshalBinary(r.Bytes()) != nil || h.from == 0 || h.purpose < forCalls || h.purpose > forAdmin {
		r.Fail()
	}
	h.refusal = r.Text()
	return h, r.End()
}

// secure exchanges preambles and, with a Secret, shakes hands in TLS.
func (t *Transport) secure(raw net.Conn, wrap func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	if err := raw.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, err
	}
	if _, err := raw.Write(wire.AppendBool(append([]byte(magic), protocolVersion), t.tls != nil)); err != nil {
		return nil, err
	}
	if err := readPreamble(raw, t.tls != nil); err != nil {
		return nil, err
	}
	if t.tls == nil {
		return raw, nil
	}
	conn := wrap(raw, t.tls)
	err := conn.Handshake()
	var unverified *tls.CertificateVerificationError
	var alert *net.OpError
	if errors.As(err, &unverified) || errors.As(err, &alert) && alert.Op == "remote error" {
		return nil, fmt.Errorf("%w: its Secret differs from this one", ErrRefused)
	}
	return conn, err
}

func readPreamble(conn io.Reader, haveSecret bool) error {
	var preamble [len(magic) + 2]byte
	if _, err := io.ReadFull(conn, preamble[:]); err != nil {
		return err
	}
	version, hasSecret := preamble[len(magic)], preamble[len(magic)+1] != 0
	switch {
	case string(preamble[:len(magic)]) != magic:
		return fmt.Errorf("%w: it does not speak Filbert's protocol (it began with %q)", ErrRefused, preamble[:])
	case version != protocolVersion:
		return fmt.Errorf("%w: it speaks protocol version %d, and this is version %d", ErrRefused, version, protocolVersion)
	case hasSecret && !haveSecret:
		return fmt.Errorf("%w: it has a Secret, and none is set here", ErrRefused)
	case haveSecret && !hasSecret:
		return fmt.Errorf("%w: it has no Secret, and one is set here", ErrRefused)
	}
	return nil
}
