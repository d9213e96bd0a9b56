//go:build unix

package job

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// terminalToLend gives this process's group if the command should take its
// place in the foreground, as it must to read from the terminal. In a pipeline
// it should not: a pager further on may need the terminal itself.
func terminalToLend() (ownGroup int, lend bool) {
	ownGroup, _ = unix.Getpgid(0)
	foreground, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	if err != nil || foreground != ownGroup {
		return 0, false
	}
	out, err := os.Stdout.Stat()
	return ownGroup, err == nil && out.Mode()&os.ModeNamedPipe == 0
}

func takeTerminalBack(ownGroup int) {
	signal.Ignore(syscall.SIGTTOU) // which would stop a background process that does this
	_ = unix.IoctlSetPointerInt(syscall.Stdin, unix.TIOCSPGRP, ownGroup)
}
