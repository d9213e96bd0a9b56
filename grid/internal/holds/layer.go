package holds

import (
	"log/slog"

	"github.com/filbertgrid/filbert/cpsubsystem"
	"github.com/filbertgrid/filbert/imap"
)

// EncodeClaim makes the value of a held key's entry in a map.
type EncodeClaim func(mapName, holder string, confirmed bool) ([]byte, error)

// Layer joins one member's engines.
type Layer struct {
	*backlog
	maps   *imap.Engine
	cp     *cpsubsystem.Engine
	encode EncodeClaim
	log    *slog.Logger
}

// New returns a layer whose methods the engines can be given as callbacks.
func New(encode EncodeClaim, log *slog.Logger) *Layer {
	return &Layer{backlog: newBacklog(), encode: encode, log: log}
}

// Attach must come before either engine starts.
func (l *Layer) Attach(maps *imap.Engine, cp *cpsubsystem.Engine) { l.maps, l.cp = maps, cp }

func bound(e cpsubsystem.Entry) imap.Bound {
	return imap.Bound{Key: e.Key, Lock: e.Lock, Fence: e.Fence, Renewal: e.Renewal}
}

func grant(b imap.Binding) cpsubsystem.Grant { return cpsubsystem.Grant{Lock: b.Lock, Fence: b.Fence} }
