// Package store keeps one copy of one partition: the entries of every map,
// their deadlines, the tombstones of those that were removed, and the claims of
// loads under way. It does no I/O, reads no clock and takes no lock. Times are
// Unix nanoseconds, and every change goes through Apply.
//
// Records lie in byte pages and in slices of structs without pointers, the large
// ones outside the Go heap, so the host's garbage collector has next to no work.
package store
