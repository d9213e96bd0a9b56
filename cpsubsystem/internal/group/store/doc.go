// Package store keeps one member's copy of a Raft group: the log, the term and
// vote, and the latest snapshot.
//
// A Copy lives in memory, where compaction keeps it small. A Dir adds a disk
// that every change reaches first and that is read only at the start. So Raft,
// which panics when a read fails, never reads from a disk.
//
// Copy.mu guards the memory and is never held across I/O. A Dir is used by one
// goroutine.
//
// A directory of format 1 holds:
//
//	filbert.json     the format and the grid's name
//	lock             locked while a member runs
//	raft.db          raft-boltdb: the entries, and one record with the rest
//	snapshot-<seat>  the latest snapshot
//
// Each entry, the record and the snapshot end in a CRC-32C.
package store
