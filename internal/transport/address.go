package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// DefaultPort is the port of an address that names none.
const DefaultPort = 5701

// Address is a host, by name or IP, and a port. An empty Host means every
// interface of this machine.
type Address struct {
	Host string
	Port uint16
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)

// ParseAddress reads an address as people type it: with spaces around it,
// without a port, or as an IPv6 address with or without brackets.
func ParseAddress(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if scheme, _, found := strings.Cut(text, "://"); found {
		return Address{}, fmt.Errorf("%q is a URL; leave out %q and write host:port", text, scheme+"://")
	}
	if _, err := strconv.Atoi(text); err == nil {
		return Address{}, fmt.Errorf("%q has no host; write 127.0.0.1:%s or host:%[2]s", text, text)
	}
	if ip, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return Address{ip.Unmap().String(), DefaultPort}, nil
	}
	if text != "" && !strings.Contains(text, ":") {
		return ParseAddress(text + ":" + strconv.Itoa(DefaultPort))
	}
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, fmt.Errorf("%q is not one host:port", text)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return Address{}, fmt.Errorf("%q needs a port from 0 to 65535 after its colon", text)
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return Address{}, fmt.Errorf("%q is neither an IP address nor a host name", host)
	}
	return Address{host, uint16(port)}, nil
}

func (a Address) String() string {
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}

// Resolve finds the endpoints that a stands for. family is "ip", "ip4" or
// "ip6", and narrows only what a name resolves to.
func (a Address) Resolve(ctx context.Context, network Network, family string) ([]netip.AddrPort, error) {
	if a.Host == "" {
		return []netip.AddrPort{netip.AddrPortFrom(netip.IPv4Unspecified(), a.Port)}, nil
	}
	if ip, err := netip.ParseAddr(a.Host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), a.Port)}, nil
	}
	ips, err := network.Resolve(ctx, family, a.Host)
	if err != nil {
		return nil, err
	}
	endpoints := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		endpoints[i] = netip.AddrPortFrom(ip.Unmap(), a.Port)
	}
	return endpoints, nil
}

// ResolveOne is Resolve for a single endpoint. It prefers IPv4, so that every
// member means the same by "localhost".
func (a Address) ResolveOne(ctx context.Context, network Network) (netip.AddrPort, error) {
	endpoints, err := a.Resolve(ctx, network, "ip")
	if err != nil {
		return netip.AddrPort{}, err
	}
	for _, endpoint := range endpoints {
		if endpoint.Addr().Is4() {
			return endpoint, nil
		}
	}
	if len(endpoints) == 0 {
		return netip.AddrPort{}, errors.New("the name has no address")
	}
	return endpoints[0], nil
}
