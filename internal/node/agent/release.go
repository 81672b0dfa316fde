package agent

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

// open comes before a release's first change. The order makes sure that a node whose journal has the
// release also has a timer, and something to fall back to.
func (w *work) open(ctx context.Context) error {
	if w.opened {
		return nil
	}
	if err := w.arm(ctx); errors.Is(err, syscall.ENOSPC) {
		w.warn("a full disk leaves no room for the timer, so the node won't revert this release by itself: " + err.Error())
	} else if err != nil {
		return fmt.Errorf("arming the timer that reverts the node: %w", err)
	}
	if err := w.setFallback(); err != nil {
		return err
	}
	if err := w.provideForBoot(w.Declaration.Resources); err != nil {
		return fmt.Errorf("installing the unit that puts files back on a tmpfs: %w", err)
	}
	if err := w.provideForJobs(w.Declaration.Resources); err != nil {
		return fmt.Errorf("installing the program that runs jobs: %w", err)
	}
	w.rememberSecrets()
	w.Checkpoint()
	if err := w.Ledger.SetCopy(w.Copy); err != nil {
		return err
	}
	if err := w.ReserveFor(w.Declaration); err != nil {
		return fmt.Errorf("setting disk space aside for a revert: %w", err)
	}
	release := journal.Release{Release: w.Release, Modules: w.keepingUpgrades(w.Declaration.Modules)}
	release.Stage = resource.Open
	err := w.Write(journal.Change{Project: w.Declaration.Project, Node: w.Declaration.Node, Release: &release})
	w.opened = err == nil
	return err
}

// setFallback stores what a revert would go back to. If this release goes on with the node's
// current one, or takes that over unfinished, the earlier fallback stays.
func (w *work) setFallback() error {
	current := w.Record.Current()
	if current.ID != w.Release.ID && !current.Unsettled() {
		return w.Ledger.SetFallback(w.Record.AsFallback())
	}
	earlier, err := w.Ledger.Fallback()
	if err != nil {
		return w.Ledger.SetFallback(w.Record.AsFallback())
	}
	if !earlier.Settled {
		return nil
	}
	earlier.Settled = false
	earlier.Spared = nil
	earlier.Turn = 0
	return w.Ledger.SetFallback(earlier)
}

// confirm stops the timer. Whoever asks has shown that the node can still be reached.
func (n *node) confirm(ctx context.Context, release resource.Release) error {
	if release.Timed() {
		return fmt.Errorf("a release can't be confirmed as %s", release.Stage)
	}
	if err := n.takeOver(ctx, release.ID); err != nil {
		return err
	}
	n.work = nil
	current := n.Record.Current()
	switch {
	case n.hasReverted(release.ID), current.ID == release.ID && current.Stage == resource.Reverting:
		return errors.New("its timer ran out before the release was confirmed")
	case current.ID != release.ID && release.Stage == resource.Stopped:
		return n.disarmIfSettled(ctx) // it failed before its first change
	case current.ID != release.ID:
		return superseded(current.Release)
	}
	current.Stage = release.Stage
	line := journal.Change{Release: &current}
	if release.Stage == resource.Applied {
		line.AppliedAt = time.Now().UTC().Truncate(time.Second)
		line.Reverted = &resource.Reversion{} // which clears it
	}
	if err := n.Write(line); err != nil {
		return err
	}
	return n.disarmIfSettled(ctx)
}

func superseded(by resource.Release) error {
	return fmt.Errorf("another apply has since given it release %d (%s)", by.Number, by.ID)
}
