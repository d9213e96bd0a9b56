//go:build unix

package job

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Guard is the guard's whole life. It never returns unless it was run by hand.
func Guard() error {
	signal.Ignore() // those sent to the group are meant for the command
	group, _ := unix.Getpgid(0)
	if in, err := os.Stdin.Stat(); err != nil || in.Mode()&os.ModeNamedPipe == 0 || group != os.Getpid() {
		return errors.New("only `filbert lock` runs this command")
	}
	killGroup := func() error { return syscall.Kill(-group, syscall.SIGKILL) }
	timeUp := time.AfterFunc(1<<63-1, func() { _ = killGroup() })
	fmt.Println("ready")
	for {
		var left time.Duration
		if _, err := fmt.Scanln(&left); err != nil {
			return killGroup()
		}
		timeUp.Reset(left)
	}
}
