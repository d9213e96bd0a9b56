// Package holds ties map entries to the locks that they release. It is the only
// code that knows both engines.
//
// The lock decides and the entry shows, so every change goes to the CP group
// first and to the map second. The map orders such entries by fence and
// renewal, which makes the second step safe to repeat or to deliver late.
package holds
