// Package partition says which partition a key lies in, and plans which members
// hold each partition. Planning is a pure function of what the members report:
// the package does no I/O and reads no clock.
package partition
