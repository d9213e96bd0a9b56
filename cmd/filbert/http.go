package main

import (
	"net"
	"net/http"
	"strings"
	"time"
)

// httpAddr reads host:port, or a port alone for loopback.
func httpAddr(addr string) (*net.TCPAddr, error) {
	if addr = strings.TrimSpace(addr); strings.Trim(addr, "0123456789") == "" {
		addr = "127.0.0.1:" + addr
	}
	return net.ResolveTCPAddr("tcp", addr)
}

func serveHTTP(listener net.Listener, handler http.Handler) error {
	server := http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
	return server.Serve(listener)
}
