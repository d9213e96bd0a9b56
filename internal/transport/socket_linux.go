package transport

import (
	"syscall"
	"unsafe"
)

const hasDirectIO = true

// Go's sockets never block, so these calls need not tell the scheduler. Telling
// it keeps its monitor thread polling and handing processors over, which costs a
// busy member a tenth of its time. In return no call may take long.
const maxDirectBytes = 256 << 10

func readDirect(fd uintptr, b []byte) (int, error)  { return direct(syscall.SYS_READ, fd, b) }
func writeDirect(fd uintptr, b []byte) (int, error) { return direct(syscall.SYS_WRITE, fd, b) }

func direct(call, fd uintptr, b []byte) (int, error) {
	for {
		n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(min(len(b), maxDirectBytes)))
		switch errno {
		case 0:
			return int(n), nil
		case syscall.EINTR:
		case syscall.EAGAIN:
			return 0, errWouldWait
		default:
			return 0, errno
		}
	}
}
