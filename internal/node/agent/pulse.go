package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/journal"
)

const pulseInterval = time.Second

// pulse is the input from Outfit. While the connection has the lock, any of it holds the node's timer off.
type pulse struct {
	node  *node
	from  io.Reader
	last  time.Time
	heard atomic.Bool
}

func (p *pulse) Read(buffer []byte) (int, error) {
	n, err := p.from.Read(buffer)
	if n > 0 {
		p.heard.Store(true)
		if p.node.locked.Load() && time.Since(p.last) >= pulseInterval {
			p.last = time.Now()
			journal.Pulse(p.node.folder)
		}
	}
	return n, err
}

// watch frees the lock from a connection that has died without a word, which sshd may not notice for hours.
func (p *pulse) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	// This ends a lock's holder that no timer is there to end.
	longestSilence := 2 * p.node.timing.Revert
	for silence := time.Duration(0); interrupt.Sleep(ctx, pulseInterval) == nil; silence += pulseInterval {
		if p.heard.Swap(false) || !p.node.locked.Load() {
			silence = 0
		} else if silence >= longestSilence {
			cancel(errors.New("nothing more was heard from Outfit"))
			// A read of a blob can't be cancelled, and the journal allows for an end at any point.
			time.AfterFunc(evictionPatience, func() { os.Exit(int(fault.Failed)) })
			return
		}
	}
}
