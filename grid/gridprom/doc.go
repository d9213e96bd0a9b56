// Package gridprom exports a member's Stats to Prometheus:
//
//	prometheus.MustRegister(gridprom.NewCollector(node))
//
// It is a package of its own so that only those who import it link Prometheus.
// A scrape asks no other member, and no label holds a user's name or key, so the
// number of series is fixed.
package gridprom
