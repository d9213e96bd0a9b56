// Package cpsubsystem runs the locks, holds and counters of one member. It is
// not for applications, which use package grid.
//
// A call travels from the [client], which packs all waiting calls into one
// frame, to the leader's [reign], which packs all waiting frames into one Raft
// entry. Each voter's [replica] applies the entry to the state machine, and the
// leader's sends the reports straight back. Package state explains how a frame
// is retried, and package group runs Raft and chooses the voters.
//
// The client's mutex guards its calls and all its leases, the reign's its
// waiting frames, and the replica's the state machine. Only the replica's is
// ever taken under another. None is held while a message is sent, since one to
// this member itself is handled on the sender's goroutine.
package cpsubsystem
