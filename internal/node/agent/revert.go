package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// undoing is a revert's account so far.
type undoing struct {
	resource.Reversion
	// failed are tried only once, since each may take its module's whole timeout.
	failed map[resource.Key]bool
	// halted has the modules of which a phase has failed. Of their later ones, only cleanup runs.
	halted []string
}

// revert takes a release back, and returns nil if it stops before one of the later modules. It goes on
// past a step that fails, since the next may be the one that lets the user back in.
func (n *node) revert(ctx context.Context, request protocol.Revert) (*resource.Reversion, error) {
	if err := errors.Join(journal.FreeReserve(n.folder), n.takeOver(ctx, request.Release)); err != nil {
		return nil, err
	}
	n.work = nil
	current := n.record.Current()
	switch {
	case n.record.Reverted != nil && n.record.Reverted.Release.ID == request.Release:
		return n.record.Reverted, n.disarmIfSettled(ctx)
	case current.ID == request.Previous:
		return &resource.Reversion{}, n.disarmIfSettled(ctx)
	case current.ID != request.Release:
		return nil, superseded(current.Release)
	}
	fallback, err := n.beginRevert(ctx, current)
	if err != nil {
		return nil, err
	}
	w, finished, err := n.undo(ctx, fallback, request.Later)
	// What needed the engine may have failed only because that wasn't back yet.
	if err == nil && len(n.undoing.failed) > 0 && slices.ContainsFunc(w.Steps, func(step plan.Step) bool { return step.RunsEngine }) {
		n.undoing.Failed, n.undoing.failed, n.undoing.halted = nil, nil, nil
		w, finished, err = n.undo(ctx, fallback, request.Later)
	}
	if err != nil || !finished {
		return nil, err
	}
	return w.endRevert(ctx, current, fallback)
}

// beginRevert settles what to go back to, once, because the revert's own steps would change the answer.
func (n *node) beginRevert(ctx context.Context, current journal.Release) (journal.Fallback, error) {
	fallback, err := n.ledger.Fallback()
	if err != nil {
		return fallback, fmt.Errorf("the node doesn't know what to go back to: %w", err)
	}
	if !current.Timed() {
		if err := n.arm(ctx); err != nil {
			n.emit(protocol.Event{Warning: "if this revert is cut off, the node won't finish it by itself: " + err.Error()})
		}
	}
	if current.Stage != resource.Reverting {
		current.Stage = resource.Reverting
		if err := n.write(journal.Change{Release: &current}); err != nil {
			return fallback, err
		}
	}
	if !fallback.Settled {
		fallback.Applied, fallback.Kept = plan.Fallback(fallback.Applied, n.record.Applied(), current.Modules)
		fallback.Settled = true
		if err = n.reinstate(fallback.Applied); err == nil {
			err = n.ledger.SetFallback(fallback)
		}
	}
	return fallback, err
}

// reinstate puts back in the ledger what needs no step.
func (n *node) reinstate(fallback []plan.Applied) error {
	entries := map[resource.Key]*journal.Entry{}
	for _, a := range plan.Undisturbed(fallback, n.record.Applied()) {
		order := slices.IndexFunc(fallback, func(other plan.Applied) bool { return other.Resource.Key() == a.Resource.Key() })
		entries[a.Resource.Key()] = &journal.Entry{Resource: a.Resource, Role: a.Role, Order: order, Pending: a.Pending}
	}
	if len(entries) == 0 {
		return nil
	}
	return n.write(journal.Change{Entries: entries})
}

func (n *node) undo(ctx context.Context, fallback journal.Fallback, later []string) (_ *work, finished bool, _ error) {
	n.forgetEngine()
	wanted, snapshot := plan.Resources(fallback.Applied), plan.Snapshot{Applied: n.record.Applied(), Observed: map[resource.Key]plan.Observation{}}
	n.secrets.expect(wanted...)
	touched := plan.Touched(fallback.Applied, snapshot.Applied)
	for _, r := range wanted {
		if touched[r.Key()] {
			snapshot.Observed[r.Key()] = n.observe(ctx, r)
		}
	}
	w := newWork(n, protocol.Begin{
		Declaration: resource.Declaration{Project: n.record.Project, Node: n.record.Node, Modules: fallback.Release.Modules, Resources: wanted},
		Steps:       plan.Undo(fallback.Applied, snapshot),
	})
	w.reverting = true
	w.Declaration.Roles = map[string]resource.Role{}
	for _, a := range fallback.Applied {
		w.Declaration.Roles[a.Resource.ID] = a.Role
	}
	for _, step := range w.Steps {
		if step.Action != plan.Remove && slices.Contains(later, step.Module()) {
			return w, false, nil
		}
		if !n.undoing.failed[step.Key] {
			w.undoStep(ctx, step)
		}
		if err := cmp.Or(context.Cause(ctx), n.ledger.Mend()); err != nil {
			return w, false, err
		}
	}
	return w, true, nil
}

func (w *work) undoStep(ctx context.Context, step plan.Step) {
	var err error
	if r := plan.Changing(w.Declaration.Resources, []plan.Step{step}); len(r) > 0 {
		if phase, isPhase := r[0].Body.(*resource.Phase); isPhase && phase.Name != resource.Cleanup && slices.Contains(w.undoing.halted, step.Module()) {
			err = errors.New("it wasn't run, because an earlier phase failed")
		} else if r[0].NeedsEngine() {
			_, err = w.connectEngine(ctx)
		}
		if err == nil {
			err = w.prepareImage(ctx, r[0])
		}
	}
	if err != nil {
		err = fmt.Errorf("%s %s: %w", step.Type, step.ID, err)
	} else {
		err = w.take(ctx, step)
	}
	if step.RunsEngine {
		w.forgetEngine()
		_, _ = w.connectEngine(ctx) // whatever needs it reports that
	}
	if err == nil {
		w.undoing.Restored = append(w.undoing.Restored, step.Outcome())
		w.note("reverting: %s", step.Outcome())
		return
	}
	if step.Type == "phase" {
		w.undoing.halted = append(w.undoing.halted, step.Module())
	}
	if w.undoing.failed == nil {
		w.undoing.failed = map[resource.Key]bool{}
	}
	w.undoing.failed[step.Key], w.undoing.Failed = true, append(w.undoing.Failed, w.secrets.redact(err.Error()))
}

// endRevert leaves a node that isn't wholly back with the release, as stopped, since it may hold that one's secrets.
func (w *work) endRevert(ctx context.Context, current journal.Release, fallback journal.Fallback) (*resource.Reversion, error) {
	reversion := w.undoing.Reversion
	reversion.Release, reversion.Kept = resource.Release{ID: current.ID, Number: current.Number}, fallback.Kept
	change := journal.Change{Release: &fallback.Release, AppliedAt: fallback.AppliedAt, Reverted: &reversion, Entries: w.reordered(), Images: map[digest.Digest]*journal.Image{}}
	if !reversion.Whole() {
		current.Stage, change.Release = resource.Stopped, &current
	}
	// An image that only the failed release used isn't held, so the gate's verdict on it counts again.
	inUse := resource.Images(w.record.Resources())
	for id, image := range w.record.Images {
		if image.Used && !slices.Contains(fallback.Held, id) && !slices.ContainsFunc(inUse, func(used resource.Image) bool { return used.Digest == id }) {
			change.Images[id] = &journal.Image{Name: image.Name, Manifest: image.Manifest}
		}
	}
	if err := w.write(change); err != nil {
		return nil, err
	}
	return &reversion, w.disarmIfSettled(ctx)
}
