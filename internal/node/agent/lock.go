package agent

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
)

const (
	// killDelay is how long a holder gets to end its step before it is killed.
	killDelay = 10 * time.Second
	lockPoll  = 20 * time.Millisecond
)

// lock makes sure that the node is still as it was when the plan was made.
func (n *node) lock(ctx context.Context, request protocol.Lock) error {
	if err := n.openLedger(ctx, request.Release); err != nil {
		return err
	}
	if n.Record.Swap != nil {
		return n.swapWasCutOff()
	}
	revision, err := n.Record.Revision()
	if err == nil && revision != request.Revision {
		return errors.New("another apply, or its own timer, changed the node after this plan was made; run the command again")
	}
	return err
}

func (n *node) openLedger(ctx context.Context, purpose string) error {
	err := n.Lock(purpose)
	n.locked.Store(n.Ledger != nil)
	if n.Ledger != nil {
		n.forbidPauses(ctx)
	}
	return err
}

// lockAction is what to do about another process that holds the lock.
type lockAction int

const (
	giveUp lockAction = iota
	awaitHolder
	evictHolder
)

// takeOver is openLedger, but ends a holder that works for the same release: its connection is dead.
// It waits for the node's timer.
func (n *node) takeOver(ctx context.Context, release string) error {
	return n.seize(ctx, release, func(holder journal.Holder) lockAction {
		switch holder.Purpose {
		case release:
			return evictHolder
		case journal.ByTimer:
			return awaitHolder
		default:
			return giveUp
		}
	})
}

// seize tries for the lock until it has it, or decide gives up.
func (n *node) seize(ctx context.Context, purpose string, decide func(journal.Holder) lockAction) error {
	terminatedAt := map[int]time.Time{}
	for {
		err := n.openLedger(ctx, purpose)
		if !errors.Is(err, journal.ErrHeld) {
			return err
		}
		holder := journal.HolderOf(n.Folder)
		action := decide(holder)
		if action == giveUp {
			return err
		}
		if action == evictHolder && holder.PID > 1 && holder.PID != os.Getpid() {
			// An error from a signal means that the holder has just ended.
			if terminatedAt[holder.PID].IsZero() {
				terminatedAt[holder.PID] = time.Now()
				_ = syscall.Kill(holder.PID, syscall.SIGTERM)
			} else if time.Since(terminatedAt[holder.PID]) > killDelay {
				_ = syscall.Kill(holder.PID, syscall.SIGKILL)
			}
		}
		if err := interrupt.Sleep(ctx, lockPoll); err != nil {
			return err
		}
	}
}
