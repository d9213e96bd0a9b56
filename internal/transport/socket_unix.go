//go:build unix

package transport

import "syscall"

const canWriteAtOnce = true

// writeAtOnce returns how much the system took. Go's sockets do not block.
func writeAtOnce(fd uintptr, b []byte) int {
	n, _ := syscall.Write(int(fd), b)
	return max(n, 0)
}
