// Package history is the record of a fault run: what clients asked and were
// told, what listeners saw, and when each fault lasted. All of it is timed by
// the one clock of the process that drives the run.
package history
