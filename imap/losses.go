package imap

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/internal/partition"
)

// losses tells Config.Lost and the operator of the partitions that began empty, or from an old copy.
type losses struct {
	*member
	wake      signal
	announced atomic.Uint64 // partitions

	mu         sync.Mutex
	partitions []byte
}

func (l *losses) add(partitions []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.partitions = append(l.partitions, partitions...); len(partitions) > 0 {
		l.wake.raise()
	}
}

func (l *losses) announce(partitions, members int) {
	if partitions > 0 {
		l.announced.Add(uint64(partitions))
		l.Logger.Warn("filbert: no complete, current copy of some partitions is within reach; writes to them are lost, unless the members that held them return",
			"partitions", partitions, "members", members)
	}
}

func (l *losses) run() {
	var in [partition.Count]bool
	for wait := forever; l.wake.wait(l.ctx, wait); {
		l.mu.Lock()
		for _, p := range l.partitions {
			in[p] = true
		}
		l.partitions = nil
		l.mu.Unlock()
		if err := l.Lost(l.ctx, func(key string) bool { return in[partition.Of(key)] }); err != nil {
			l.Logger.Debug("filbert: entries could not be rewritten from their locks yet", "error", err)
			wait = time.Second
		} else {
			wait, in = forever, [partition.Count]bool{}
		}
	}
}
