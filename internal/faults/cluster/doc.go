// Package cluster runs members and does harm to them, behind one interface with
// two back ends: a simulation for testing/synctest, and real processes.
//
// A slot is an address with its data directory. Slots are numbered from 0, and
// a restart puts a new member in the same one.
package cluster
