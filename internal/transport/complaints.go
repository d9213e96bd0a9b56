package transport

import (
	"log/slog"
	"sync"
	"time"
)

const (
	complaintWindow     = 10 * time.Second
	complaintsPerWindow = 16
	causePrefix         = 24 // causes that start alike differ only in what the stranger sent
)

// complaints logs each cause of a refusal once in a window, so that a port
// scanner or a misconfigured peer cannot flood the host's log.
type complaints struct {
	log *slog.Logger

	mu         sync.Mutex
	since      time.Time
	logged     map[string]bool
	suppressed int
}

func (c *complaints) report(what, addr string, cause error) {
	text := cause.Error()
	if suppressed, due := c.due(text[:min(len(text), causePrefix)]); due {
		c.log.Warn("filbert: "+what, "addr", addr, "cause", text, "not_logged", suppressed)
	}
}

func (c *complaints) due(kind string) (suppressed int, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.logged == nil || time.Since(c.since) >= complaintWindow {
		c.since, c.logged = time.Now(), map[string]bool{}
	}
	if c.logged[kind] || len(c.logged) == complaintsPerWindow {
		c.suppressed++
		return 0, false
	}
	c.logged[kind] = true
	suppressed, c.suppressed = c.suppressed, 0
	return suppressed, true
}
