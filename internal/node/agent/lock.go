package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
)

const (
	runningFolder = "running"

	// evictionPatience is how long a holder gets to end its step before it is killed.
	evictionPatience = 10 * time.Second
	lockPoll         = 20 * time.Millisecond
)

// lock makes sure that the node is still as it was when the plan was made.
func (n *node) lock(request protocol.Lock) error {
	if err := n.openLedger(request.Release); err != nil {
		return err
	}
	revision, err := n.record.Revision()
	if err == nil && revision != request.Revision {
		return errors.New("another apply, or its own timer, changed the node after this plan was made; run the command again")
	}
	return err
}

func (n *node) openLedger(purpose string) error {
	if n.ledger != nil {
		return n.ledger.Mend()
	}
	if err := os.MkdirAll(filepath.Dir(n.folder), 0o755); err != nil { //nolint:gosec // these are /var and /var/lib
		return err
	}
	if err := os.MkdirAll(filepath.Join(n.folder, backupsFolder), 0o700); err != nil {
		return err
	}
	opened, err := journal.Open(n.folder, purpose)
	if err != nil {
		return err
	}
	n.ledger, n.record = opened, &opened.Record
	n.locked.Store(true)
	n.endOrphans()
	atomicfile.Sweep(filepath.Join(n.folder, backupsFolder))
	atomicfile.Sweep(n.blobs.Temp())
	return nil
}

// takeOver is openLedger, but ends a holder that works for the same release: its connection is dead.
// It waits for the node's timer.
func (n *node) takeOver(ctx context.Context, release string) error {
	return n.seize(ctx, release, func(holder journal.Holder) (wait, end bool) {
		return holder.Purpose == journal.ByTimer || holder.Purpose == release, holder.Purpose == release
	})
}

func (n *node) seize(ctx context.Context, purpose string, decide func(journal.Holder) (wait, end bool)) error {
	asked := map[int]time.Time{}
	for {
		err := n.openLedger(purpose)
		if !errors.Is(err, journal.ErrHeld) {
			return err
		}
		holder := journal.HolderOf(n.folder)
		wait, end := decide(holder)
		// An error from a signal means that the holder has just ended.
		switch end = end && holder.PID > 1 && holder.PID != os.Getpid(); {
		case !wait:
			return err
		case end && asked[holder.PID].IsZero():
			asked[holder.PID], _ = time.Now(), syscall.Kill(holder.PID, syscall.SIGTERM)
		case end && time.Since(asked[holder.PID]) > evictionPatience:
			_ = syscall.Kill(holder.PID, syscall.SIGKILL)
		}
		if err := interrupt.Sleep(ctx, lockPoll); err != nil {
			return err
		}
	}
}

// runTracked notes a command while it runs, so that it doesn't run on into the next apply if the agent is killed.
func (n *node) runTracked(ctx context.Context, command host.Command, output io.Writer) error {
	var note string
	command.Started = func(pid int) {
		note = filepath.Join(n.folder, runningFolder, strconv.Itoa(pid))
		if os.MkdirAll(filepath.Dir(note), 0o700) == nil {
			_ = os.Symlink(host.Birth(pid), note) // a full disk must not fail the command
		}
	}
	defer func() { _ = os.Remove(note) }() // one that stays names no process
	return n.host.Run(ctx, command, output)
}

func (n *node) endOrphans() {
	folder := filepath.Join(n.folder, runningFolder)
	notes, _ := os.ReadDir(folder) // there may never have been any
	for _, note := range notes {
		pid, _ := strconv.Atoi(note.Name())
		if birth, err := os.Readlink(filepath.Join(folder, note.Name())); err == nil && pid > 1 && birth == host.Birth(pid) {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // it has just ended
		}
		_ = os.Remove(filepath.Join(folder, note.Name()))
	}
}
