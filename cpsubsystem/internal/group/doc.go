// Package group runs the one Raft group that replicates the locks, and keeps it
// alive while members come and go. It knows nothing of locks: it feeds opaque
// entries to a Machine. It is not for applications.
//
// Every member publishes a note through membership, and reads those of the
// others as a census. Who leads, who stands for election, who gets or loses a
// vote, and which of two groups wins are pure functions of that census, in
// census.go, election.go, voters.go and meeting.go.
//
// One goroutine, the steward, applies those decisions and owns all that they
// change. Others see its work as an immutable State, and reach it by channel.
// Raft's goroutines touch only the Machine and a few atomics in fsm.go.
//
// A member in a group always runs a replica, which lies idle unless the leader
// has given its seat a place in the Raft configuration.
package group
