//go:build !unix

package job

import (
	"errors"
	"os/exec"
	"time"
)

var errNoGroups = errors.New("`filbert lock` needs Unix process groups, which this system does not have")

// Job cannot be started on this system.
type Job struct{}

// Start always fails.
func Start(*exec.Cmd, []string, time.Time, time.Duration) (*Job, error) { return nil, errNoGroups }

// Guard always fails.
func Guard() error { return errNoGroups }

func (*Job) AllowUntil(time.Time) {}
func (*Job) Stop()                {}
func (*Job) Wait() int            { return 0 }
