// Package imap is the engine of the partitioned map, over bytes. Applications
// use it through package grid.
//
// # A call
//
// The router sends a call to the primary of its key's partition, and repeats it
// as long as it certainly had no effect. The primary decides and applies it
// under the partition's lock, queues the change on the stream to each follower,
// and holds back every answer that depends on the change until they have it.
//
// # The table
//
// The oldest member publishes a table in three steps. Its claim stops partitions
// from changing hands; then the members report what they hold; then they install
// the plan made from that. Only a table promotes a copy or gives up on a member.
//
// The rest is each primary's work. It copies its partition to the members that
// the table wants, in the same ordered stream as its changes, lets the others
// go, and hands over if it is not to stay primary. Then it asks for a new table.
//
// A promotion begins a branch of the partition's history. Where two branches
// meet, as after a split, one goes on and the other is merged into it.
//
// # Locks
//
// Each replica has a lock, under which a stream's, a journal's, a link's or the
// releaser's may be taken. The coordinator's is taken before any replica's. None
// is held across a wait, or across Config.Due and Config.Lost. Only the warmer
// holds several replicas' locks, which it gets by TryLock.
package imap
