// Package listeners carries a map's events to those who listen. It is not for
// applications, which use package grid.
//
// Each partition has a [Journal], with one numbered stream of events for each
// map that somebody listens to. The primary writes it, and every change to it
// is a note that the map ships to the backup among its own changes. A stream
// exists only while it is wanted, so other maps pay nothing.
//
// A [Subscription] pulls: it keeps a cursor for each partition and one long
// poll open at each primary, where a session answers it. A cursor includes a
// checksum of all events up to it, so any copy of the partition can tell
// whether it continues the history that the subscriber has seen. If it does
// not, the subscriber gets a Gap.
//
// Locks are taken in this order: the map's partition lock, a Journal's, the
// session table's. Each session and each subscription has one goroutine that
// owns its state, and only a subscription's runs the application's code.
package listeners
