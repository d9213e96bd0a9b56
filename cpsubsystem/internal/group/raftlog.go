package group

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// raftLogger passes Raft's lines to slog, all at debug level: what it calls an
// error, such as a follower that is down, is routine here.
type raftLogger struct {
	hclog.Logger // silent
	out          *slog.Logger
}

func newRaftLogger(out *slog.Logger) hclog.Logger { return raftLogger{hclog.NewNullLogger(), out} }

func (l raftLogger) Debug(msg string, args ...any) {
	if l.out.Enabled(context.Background(), slog.LevelDebug) {
		// As text, so that no handler looks inside Raft's own structures.
		l.out.Debug("raft: "+msg, "details", fmt.Sprintf("%v", args))
	}
}

func (l raftLogger) Info(msg string, args ...any)  { l.Debug(msg, args...) }
func (l raftLogger) Warn(msg string, args ...any)  { l.Debug(msg, args...) }
func (l raftLogger) Error(msg string, args ...any) { l.Debug(msg, args...) }
