// Package codec turns users' values into bytes and back, so that a value comes
// back as it went in or the call says why it cannot (M5), within the limits on
// size and nesting (G3).
//
// The MessagePack library reads and writes the format's tokens, but the walk
// over a value is done here. The library's own walk has no depth limit, cuts
// numbers down to fit a field, drops unexported fields and writes to the
// standard logger, and only a process-wide registry could change that.
//
// The package does no I/O and starts no goroutine. All it keeps are pools of
// buffers and what it has worked out about each type, which never changes.
package codec
