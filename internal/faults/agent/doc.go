// Package agent turns requests into calls on a member's public API. It runs
// beside the member, in a simulation or in a process of its own, and decides
// nothing: the workloads do.
package agent
