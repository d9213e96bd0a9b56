// Package state is the replicated state machine of the CP group: sessions,
// locks, holds and counters, and the messages that reach them.
//
// It does no I/O, reads no clock and takes no mutex. Time enters as the stamp
// on a [Batch], so equal logs give equal states, expiry included. Nothing that
// is visible may depend on the order in which a Go map is walked.
//
// A member sends its commands in numbered frames, one frame at a time, and
// never sends a command twice under one number. If the answer does not come it
// sends the same number with no commands. That either fetches the recorded
// answers, or uses the number up so that the original can no longer apply. The
// record of retries is therefore one frame's answers per session.
//
// What happens to a request after its answer (a waiter's turn comes, a lease
// is lost) is a [Notice], which the session keeps until a frame confirms it.
//
// Batches and snapshots are stored in DataDir. Their first byte is the format,
// and what a stored batch does to the state must never change within a format.
package state
