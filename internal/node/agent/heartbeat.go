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

const heartbeatInterval = time.Second

// heartbeatReader is the input from Outfit. While the connection has the lock, any input holds the node's timer off.
type heartbeatReader struct {
	node  *node
	from  io.Reader
	last  time.Time
	heard atomic.Bool
}

func (h *heartbeatReader) Read(buffer []byte) (int, error) {
	n, err := h.from.Read(buffer)
	if n > 0 {
		h.heard.Store(true)
		if h.node.locked.Load() && time.Since(h.last) >= heartbeatInterval {
			h.last = time.Now()
			journal.Heartbeat(h.node.Folder)
		}
	}
	return n, err
}

// watch frees the lock, or ends a user's command, once the connection has died without a word. sshd may not notice for hours.
func (h *heartbeatReader) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	// A node with a timer ends the holder sooner.
	longestSilence := 2 * h.node.timing.Revert
	for silence := time.Duration(0); ; silence += heartbeatInterval {
		if err := interrupt.Sleep(ctx, heartbeatInterval); err != nil {
			return
		}
		heard := h.heard.Swap(false)
		if heard || !h.node.locked.Load() && h.node.command.Load() == nil {
			silence = 0
		} else if silence >= longestSilence {
			cancel(errors.New("nothing more was heard from Outfit"))
			// A read of a blob can't be cancelled, and the journal allows for an end at any point.
			time.AfterFunc(killDelay, func() { os.Exit(int(fault.Failed)) })
			return
		}
	}
}
