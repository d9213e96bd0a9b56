package grid

import (
	"context"
	"net"
	"net/netip"

	"github.com/filbertgrid/filbert/internal/transport"
)

// addresses are a Config's Addr, Advertise and Join, read and checked.
type addresses struct {
	listen, advertise netip.AddrPort // zero without a port
	join              []transport.Address
}

func (c Config) addresses(ctx context.Context, network transport.Network) (a addresses, err error) {
	if c.Addr == "" {
		return a, nil
	}
	if a.listen, err = c.endpoint(ctx, network, "Addr", c.Addr); err != nil {
		return a, err
	}
	if a.advertise, err = c.advertised(ctx, network, a.listen); err != nil {
		return a, err
	}
	for _, text := range c.Join {
		address, err := transport.ParseAddress(text)
		if err != nil {
			return a, badConfig("Join", "%w", err)
		}
		if address.Host == "" || address.Port == 0 {
			return a, badConfig("Join", "%q cannot be dialled; give a member's host and port", text)
		}
		// A name is checked when it is dialled, since it may not resolve yet.
		if ip, err := netip.ParseAddr(address.Host); err == nil && !ip.IsLoopback() && c.Secret == "" {
			return a, needsSecret("Join", text)
		}
		a.join = append(a.join, address)
	}
	return a, nil
}

func needsSecret(field, text string) error {
	return badConfig("Secret", "it is required, since %s %q is not a loopback address; "+
		"give every member the same one, as from `openssl rand -base64 32`", field, text)
}

func (c Config) endpoint(ctx context.Context, network transport.Network, field, text string) (netip.AddrPort, error) {
	address, err := transport.ParseAddress(text)
	if err != nil {
		return netip.AddrPort{}, badConfig(field, "%w", err)
	}
	endpoint, err := address.ResolveOne(ctx, network)
	if err != nil {
		return endpoint, badConfig(field, "%q does not resolve (%w); give an IP address or a name of this machine", text, err)
	}
	if !endpoint.Addr().IsLoopback() && c.Secret == "" {
		return endpoint, needsSecret(field, text)
	}
	return endpoint, nil
}

func (c Config) advertised(ctx context.Context, network transport.Network, listen netip.AddrPort) (netip.AddrPort, error) {
	if c.Advertise != "" {
		endpoint, err := c.endpoint(ctx, network, "Advertise", c.Advertise)
		if err == nil && endpoint.Addr().IsUnspecified() {
			err = badConfig("Advertise", "peers cannot dial %q; give this machine's own address", c.Advertise)
		}
		if _, _, noPort := net.SplitHostPort(c.Advertise); noPort != nil {
			endpoint = netip.AddrPortFrom(endpoint.Addr(), listen.Port())
		}
		return endpoint, err
	}
	if !listen.Addr().IsUnspecified() || len(c.Join) == 0 {
		return listen, nil
	}
	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		return listen, badConfig("Advertise", "set it, since this machine's addresses cannot be listed: %w", err)
	}
	own := dialable(interfaces, listen.Addr().Is4())
	if len(own) == 0 {
		own = dialable(interfaces, !listen.Addr().Is4())
	}
	if len(own) != 1 {
		return listen, badConfig("Advertise", "Addr %q is every interface, and this machine has the addresses %v; "+
			"set Advertise to the one that peers dial", c.Addr, own)
	}
	return netip.AddrPortFrom(own[0], listen.Port()), nil
}

func dialable(interfaces []net.Addr, ipv4 bool) (own []netip.Addr) {
	for _, addr := range interfaces {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().IsGlobalUnicast() && prefix.Addr().Is4() == ipv4 {
			own = append(own, prefix.Addr())
		}
	}
	return own
}
