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

// revertProgress is what a revert has done so far. It may take several requests.
type revertProgress struct {
	resource.Reversion
	// failed steps are tried only once, since each may take its module's whole timeout.
	failed []resource.Key
	// halted has the modules of which a phase has failed. Of their later ones, only cleanup runs.
	halted []string
}

func (p *revertProgress) fail(key resource.Key, why string) {
	p.failed = append(p.failed, key)
	p.Failed = append(p.Failed, why)
}

func (p *revertProgress) forgetFailures() {
	p.Failed = nil
	p.failed = nil
	p.halted = nil
}

// revert takes a release back, and returns nil if it stops before one of the later modules. It goes on
// past a step that fails, since the next may be the one that lets the user back in.
func (n *node) revert(ctx context.Context, request protocol.Revert) (*resource.Reversion, error) {
	if err := errors.Join(n.FreeReserve(), n.takeOver(ctx, request.Release)); err != nil {
		return nil, err
	}
	n.work = nil
	current := n.Record.Current()
	switch {
	case n.hasReverted(request.Release):
		return n.Record.Reverted, n.disarmIfSettled(ctx)
	case current.ID == request.Previous:
		return &resource.Reversion{}, n.disarmIfSettled(ctx)
	case current.ID != request.Release:
		return nil, superseded(current.Release)
	}
	if n.Record.Swap != nil { // an upgrade was cut off
		if err := n.takeSwapBack(ctx, false); err != nil {
			return nil, err
		}
	}
	fallback, err := n.beginRevert(ctx, current)
	if err == nil {
		fallback, err = n.spare(fallback, current, request.Spare)
	}
	if err == nil {
		err = n.setTurn(&fallback, 0)
	}
	if err != nil {
		return nil, err
	}
	w, finished, err := n.undo(ctx, fallback, request.Later)
	// What needed the engine may have failed only because that wasn't back yet.
	runsEngine := func(step plan.Step) bool { return step.RunsEngine }
	if err == nil && len(n.reverted.failed) > 0 && slices.ContainsFunc(w.Steps, runsEngine) {
		n.reverted.forgetFailures()
		w, finished, err = n.undo(ctx, fallback, request.Later)
	}
	if err != nil {
		return nil, err
	}
	if !finished {
		return nil, n.setTurn(&fallback, request.Turn)
	}
	return w.endRevert(ctx, current, fallback)
}

func (n *node) setTurn(fallback *journal.Fallback, turn int) error {
	if fallback.Turn == turn {
		return nil
	}
	fallback.Turn = turn
	return n.Ledger.SetFallback(*fallback)
}

func (n *node) hasReverted(release string) bool {
	return n.Record.Reverted != nil && n.Record.Reverted.Release.ID == release
}

// beginRevert works out what to go back to. It does so only once, because the revert's own steps would change the answer.
func (n *node) beginRevert(ctx context.Context, current journal.Release) (journal.Fallback, error) {
	fallback, err := n.Ledger.Fallback()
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
		if err := n.Write(journal.Change{Release: &current}); err != nil {
			return fallback, err
		}
	}
	if fallback.Settled {
		return fallback, nil
	}
	modules := n.withHandovers(current.Modules, plan.Resources(fallback.Applied))
	fallback.Applied, fallback.Kept = plan.Fallback(fallback.Applied, n.Record.Applied(), modules)
	fallback.Settled = true
	if err := n.reinstate(fallback.Applied); err != nil {
		return fallback, err
	}
	return fallback, n.Ledger.SetFallback(fallback)
}

// spare has a revert that is under way treat more modules as it does those with `revert: false`.
func (n *node) spare(fallback journal.Fallback, current journal.Release, names []string) (journal.Fallback, error) {
	if len(names) == 0 {
		return fallback, nil
	}
	modules := n.withHandovers(current.Modules, plan.Resources(fallback.Applied))
	for name, module := range modules {
		module.Irreversible = slices.Contains(names, name)
		modules[name] = module
	}
	var spared []string
	fallback.Applied, spared = plan.Fallback(fallback.Applied, n.Record.Applied(), modules)
	fallback.Spared = append(fallback.Spared, spared...)
	fallback.Kept = slices.Compact(slices.Sorted(slices.Values(slices.Concat(fallback.Kept, spared))))
	return fallback, n.Ledger.SetFallback(fallback)
}

// reinstate puts back in the ledger what needs no step.
func (n *node) reinstate(fallback []plan.Applied) error {
	entries := map[resource.Key]*journal.Entry{}
	for _, a := range plan.Undisturbed(fallback, n.Record.Applied()) {
		order := slices.IndexFunc(fallback, func(other plan.Applied) bool { return other.Resource.Key() == a.Resource.Key() })
		entries[a.Resource.Key()] = &journal.Entry{Resource: a.Resource, Role: a.Role, Order: order, Pending: a.Pending}
	}
	if len(entries) == 0 {
		return nil
	}
	return n.Write(journal.Change{Entries: entries})
}

// planRevert observes what the release touched, and returns the steps back to the fallback.
func (n *node) planRevert(ctx context.Context, fallback journal.Fallback) *work {
	declaration := resource.Declaration{
		Project:   n.Record.Project,
		Node:      n.Record.Node,
		Modules:   fallback.Release.Modules,
		Resources: plan.Resources(fallback.Applied),
		Roles:     map[string]resource.Role{},
	}
	n.secrets.expectApplied(fallback.Applied)
	snapshot := plan.Snapshot{Applied: n.Record.Applied(), Observed: map[resource.Key]plan.Observation{}}
	touched := plan.Touched(fallback.Applied, snapshot.Applied)
	for _, a := range fallback.Applied {
		declaration.Roles[a.Resource.ID] = a.Role
		if key := a.Resource.Key(); touched[key] {
			snapshot.Observed[key] = n.observe(ctx, a.Resource)
		} else { // what it follows may restart it
			snapshot.Observed[key] = plan.Observation{Update: n.decideUpdate(a.Resource, nil)}
		}
	}
	w := newWork(n, protocol.Begin{Declaration: declaration, Steps: plan.Undo(fallback.Applied, snapshot)})
	w.reverting = true
	w.kept = fallback.Kept
	return w
}

// undo runs the steps back, up to the first that restores something of a later module.
func (n *node) undo(ctx context.Context, fallback journal.Fallback, later []string) (_ *work, finished bool, _ error) {
	n.DisconnectEngine()
	w := n.planRevert(ctx, fallback)
	for _, step := range w.Steps {
		if step.Action != plan.Remove && slices.Contains(later, step.Module()) {
			return w, false, w.watchRestored(ctx)
		}
		if !slices.Contains(n.reverted.failed, step.Key) {
			w.undoStep(ctx, step)
		}
		if err := cmp.Or(context.Cause(ctx), n.Ledger.ReopenIfBroken()); err != nil {
			return w, false, err
		}
	}
	return w, true, w.watchRestored(ctx)
}

// watchRestored counts each workload that doesn't stay up as a failure of the revert.
func (w *work) watchRestored(ctx context.Context) error {
	for {
		err := w.watch(ctx, w.watched)
		failure, isWorkloads := errors.AsType[workloadError](err)
		if !isWorkloads || ctx.Err() != nil {
			return err
		}
		w.reverted.fail(failure.key, w.secrets.redact(w.noteExit(err).Error()))
	}
}

// undoStep runs a step, and adds its outcome to the revert's progress.
func (w *work) undoStep(ctx context.Context, step plan.Step) {
	err := stepError(step, w.prepareUndo(ctx, step))
	if err == nil {
		err = w.runStep(ctx, step)
	}
	if step.RunsEngine {
		w.DisconnectEngine()
	}
	progress := &w.reverted
	if err == nil {
		progress.Restored = append(progress.Restored, step.Outcome())
		w.note("reverting: " + step.Outcome())
		return
	}
	if step.Class() == resource.PhaseHook {
		progress.halted = append(progress.halted, step.Module())
	}
	if step.OnWorkload() {
		w.skipped[step.Key] = true // so that nothing waits for it again
	}
	progress.fail(step.Key, w.secrets.redact(w.noteExit(err).Error()))
}

// prepareUndo prepares one step at a time, since an earlier one may have brought the engine back.
func (w *work) prepareUndo(ctx context.Context, step plan.Step) error {
	if step.Action == plan.Remove || step.Action == plan.Record {
		return nil
	}
	r := w.Declaration.Resources[w.order[step.Key]]
	if err := cmp.Or(refuseAfterFailedPhase(r, w.reverted.halted), w.refuseTakenData(r)); err != nil {
		return err
	}
	return w.prepareResource(ctx, r)
}

// refuseAfterFailedPhase lets only cleanup follow a phase that has failed. halted are the modules of those.
func refuseAfterFailedPhase(r resource.Resource, halted []string) error {
	phase, isPhase := r.Body.(*resource.Phase)
	if isPhase && phase.Name != resource.Cleanup && slices.Contains(halted, r.Module()) {
		return errors.New("it wasn't run, because an earlier phase failed")
	}
	return nil
}

// endRevert journals the outcome. A node that isn't wholly back keeps the failed release, as
// stopped, since it may still hold that release's secrets.
func (w *work) endRevert(ctx context.Context, current journal.Release, fallback journal.Fallback) (*resource.Reversion, error) {
	reversion := w.reverted.Reversion
	reversion.Release = resource.Release{ID: current.ID, Number: current.Number}
	reversion.Kept = fallback.Kept
	reversion.Spared = fallback.Spared
	release := fallback.Release
	if !reversion.Whole() {
		release = current
		release.Stage = resource.Stopped
	}
	err := w.Write(journal.Change{
		Release:   &release,
		AppliedAt: fallback.AppliedAt,
		Reverted:  &reversion,
		Entries:   w.reordered(),
		Volumes:   w.unrecordedVolumes(),
		Images:    w.imagesToUnmark(fallback),
	})
	if err != nil {
		return nil, err
	}
	return &reversion, w.disarmIfSettled(ctx)
}

// imagesToUnmark returns those that only the failed release used, as unused. The node then
// doesn't report them as held, so the gate's verdict on them counts again.
func (n *node) imagesToUnmark(fallback journal.Fallback) map[digest.Digest]*journal.Image {
	held := slices.Clone(fallback.Held)
	for _, used := range resource.Images(n.Record.Resources()) {
		held = append(held, used.Digest)
	}
	unused := map[digest.Digest]*journal.Image{}
	for id, image := range n.Record.Images {
		if image.Used && !slices.Contains(held, id) {
			unused[id] = &journal.Image{Name: image.Name, Manifest: image.Manifest}
		}
	}
	return unused
}
