// Package admin is the operators' API: what the filbert command asks of a
// member, over the member's one port and without joining the grid.
//
// Serve answers on a member, from a Backend that package grid supplies. Client
// asks, and moves on to another member when its own has gone. Diagnose turns a
// Report into plain words and does no I/O.
//
// Questions and answers are JSON. Each runs on a goroutine of its own, whose
// context ends with the operator's connection. The only state on a member is
// the open feeds, which their own mutex guards.
package admin
