package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// restartPurpose is what a restart holds the node's lock for.
const restartPurpose = "restart"

// restart starts some workloads afresh, one after another, as the ledger has them. It is no release.
func (n *node) restart(ctx context.Context, target protocol.Target) ([]protocol.Restarted, error) {
	if _, err := n.workloadsOf(target); err != nil { // a wrong name needn't wait for the lock
		return nil, err
	}
	if err := n.openLedger(ctx, restartPurpose); err != nil {
		return nil, err
	}
	n.secrets.expectApplied(n.Record.Applied())
	workloads, err := n.workloadsOf(target)
	if err != nil {
		return nil, err
	}
	if err := n.refuseUnfinished(workloads); err != nil {
		return nil, err
	}
	w := n.restartWork(workloads, plan.Restart)
	if err := w.prepare(ctx); err != nil {
		return nil, err
	}
	if err := n.arm(ctx); err != nil {
		w.warn("if this restart is cut off, the node won't finish it by itself: " + err.Error())
	}
	restarted, err := w.runRestart(ctx)
	return restarted, errors.Join(err, n.disarmIfSettled(context.WithoutCancel(ctx)))
}

// refuseUnfinished keeps a restart from carrying out a part of a release, whose definitions the ledger has by then.
func (n *node) refuseUnfinished(workloads []resource.Resource) error {
	const settle = "`outfit apply` finishes it, and `outfit rollback` takes it back"
	current := n.Record.Current()
	if n.Record.Swap != nil {
		return n.swapWasCutOff()
	}
	if current.Unsettled() {
		return fault.WithHint(fmt.Errorf("release %d is unfinished there", current.Number), "if an apply is at work on it, wait; otherwise "+settle)
	}
	for _, r := range workloads {
		if current.Stage == resource.Stopped && n.Record.Entries[r.Key()].Pending {
			return fault.WithHint(fmt.Errorf("release %d failed, and left %s unfinished", current.Number, r.ID), settle)
		}
	}
	return nil
}

// restartWork has a step for each workload, and then for their modules' readiness probes. Nothing that a
// module runs when it changes falls due, since nothing changes.
func (n *node) restartWork(workloads []resource.Resource, action plan.Action) *work {
	declaration := resource.Declaration{
		Project:   n.Record.Project,
		Node:      n.Record.Node,
		Modules:   n.Record.Current().Modules,
		Resources: n.Record.Resources(),
		Roles:     map[string]resource.Role{},
	}
	for _, entry := range n.Record.Entries {
		declaration.Roles[entry.Resource.ID] = entry.Role
	}
	w := newWork(n, protocol.Begin{Declaration: declaration})
	clear(w.followers)
	clear(w.hooks)
	for _, r := range declaration.Resources {
		w.ready[r.Key()] = true // a broken neighbour must not hold a restart up
		isNamed := slices.ContainsFunc(workloads, func(named resource.Resource) bool { return named.Key() == r.Key() })
		isProbe := resource.Is[*resource.Readiness](r) && r.Module() == workloads[0].Module()
		if !isNamed && !isProbe {
			continue
		}
		w.Steps = append(w.Steps, plan.Step{
			Action:  action,
			ID:      r.ID,
			Type:    r.Body.Type(),
			Key:     r.Key(),
			Restart: action == plan.Restart,
			Update:  n.decideUpdate(r, nil),
		})
	}
	return w
}

// runRestart stops at the first step that fails. A lost connection ends it only between two steps.
func (w *work) runRestart(ctx context.Context) ([]protocol.Restarted, error) {
	restarted := []protocol.Restarted{}
	for _, step := range w.Steps {
		if err := context.Cause(ctx); err != nil {
			return restarted, err
		}
		if !step.OnWorkload() {
			if err := w.runStep(ctx, step); err != nil {
				return restarted, err
			}
			w.note(step.Outcome())
			continue
		}
		outcome := w.announceRestart(ctx, step)
		if err := w.restartStep(context.WithoutCancel(ctx), step); err != nil {
			return restarted, err
		}
		restarted = append(restarted, outcome)
	}
	if err := w.watch(ctx, w.watched); err != nil {
		return restarted, w.failed(ctx, "", err)
	}
	return restarted, nil
}

// announceRestart says whether a step interrupts service, before it does.
func (w *work) announceRestart(ctx context.Context, step plan.Step) protocol.Restarted {
	outcome := protocol.Restarted{ID: step.ID, Type: step.Type}
	r := w.Record.Entries[step.Key].Resource
	container, isContainer := r.Body.(*resource.Container)
	workload, _ := workloadOf(r) // the step is on one
	state, err := w.stateOf(ctx, workload)
	switch {
	case w.Record.Swap != nil:
		w.note("starting " + step.ID)
	case err == nil && state.Problem != "":
		w.note(fmt.Sprintf("starting %s afresh: %s", step.ID, state.Problem))
	case step.Update.StartsFirst():
		w.note(fmt.Sprintf("swapping %s, which goes on serving", step.ID))
	case isContainer && container.ReplicaCount() > 1:
		w.note(fmt.Sprintf("restarting the replicas of %s in turn", step.ID))
	case isContainer:
		outcome.Interrupted = true
		w.warn(fmt.Sprintf("restarting %s interrupts it, because %s", step.ID, step.Update.Explain()))
	default:
		outcome.Interrupted = true
		w.warn(fmt.Sprintf("restarting %s interrupts it, because a service can't be swapped", step.ID))
	}
	return outcome
}

// restartStep marks the resource for as long as its step runs, so that the node's timer finishes the step if the agent is killed.
func (w *work) restartStep(ctx context.Context, step plan.Step) error {
	if err := w.Amend(step.Key, func(e *journal.Entry) { e.Restarting = true }); err != nil {
		return err
	}
	err := w.runStep(ctx, step)
	if err == nil {
		return nil // finishing the step has cleared the mark
	}
	return errors.Join(err, w.Amend(step.Key, func(e *journal.Entry) { e.Restarting = false }))
}

// finishRestart starts what a killed restart has left stopped, and clears away its half-done swap.
func (n *node) finishRestart(ctx context.Context) error {
	var errs []error
	for _, entry := range n.Record.Ordered() {
		if !entry.Restarting {
			continue
		}
		if err := n.readKeys(); err != nil {
			return err
		}
		n.secrets.expectApplied(n.Record.Applied())
		w := n.restartWork([]resource.Resource{entry.Resource}, plan.Repair)
		err := w.prepare(ctx)
		if err == nil {
			_, err = w.runRestart(ctx)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
