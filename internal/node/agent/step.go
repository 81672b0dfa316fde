package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

func (w *work) runStep(ctx context.Context, step plan.Step) error {
	w.report(protocol.Event{Starting: step.ID}, 0)
	var err error
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case step.Action == plan.Remove:
		err = w.removeStep(ctx, step)
	case w.upgrades[step.Key]:
		err = w.withUpgrade(ctx, w.Declaration.Resources[w.order[step.Key]], func() error { return w.applyStep(ctx, step) })
	default:
		err = w.applyStep(ctx, step)
	}
	return stepError(step, err)
}

func stepError(step plan.Step, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", step.Type, step.ID, err)
}

func (w *work) removeStep(ctx context.Context, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, machine.StepTimeout)
	defer cancel()
	r := w.Record.Entries[step.Key].Resource
	due := w.hooksAfter(step, -1)
	if !r.OnlyRuns() {
		due = append(due, w.formerFollowers[r.ID]...)
	}
	if err := w.recordVolumes(r); err != nil {
		return err
	}
	writer, err := w.StartRemoval(w.scope(), step.Key, due)
	if err != nil {
		return err
	}
	handler := handlers.For(r)
	if err := handler.Remove(ctx, writer); err != nil {
		return err
	}
	if err := w.forgetOnce(step); err != nil {
		return err
	}
	if follower, follows := handler.(handlers.Follower); follows && step.Restart {
		if err := follower.RestartAfterRemoval(ctx, writer); err != nil {
			return err
		}
	}
	return writer.Finish()
}

func (w *work) applyStep(ctx context.Context, step plan.Step) error {
	order := w.order[step.Key]
	r := w.Declaration.Resources[order]
	trial := &trial{work: w, connected: ctx, resource: r}
	ctx, cancel := w.withModuleDeadline(ctx, r.Module())
	defer cancel()
	if step.Action == plan.Record {
		return w.recordStep(ctx, step, r)
	}
	if err := w.unprepared[step.Key]; err != nil {
		return err
	}
	if err := w.awaitPredecessors(ctx, r); err != nil {
		return err
	}
	// Failing before the step starts leaves a running container as it is, and not pending.
	if missing := w.missingMounts(r); len(missing) > 0 {
		return plan.MissingMount(missing[0])
	}
	if err := w.refuseMarked(ctx, r); err != nil {
		return err
	}
	if err := w.checkRulesAgain(ctx, r); err != nil {
		return err
	}
	due := slices.Concat(w.followers[r.ID], step.Wakes, w.hooksAfter(step, order))
	if w.reverting {
		due = append(due, w.formerFollowers[r.ID]...)
	}
	if err := w.recordVolumes(r); err != nil {
		return err
	}
	former := w.formerWriters(r)
	before := w.entriesOf(append(due, step.Key))
	scope := w.scope()
	scope.Trial = trial
	writer, err := w.StartApply(scope, r, order, due)
	if err != nil {
		return err
	}
	w.unwatch(step.Key) // a rotation may restart what an earlier step started
	if err := stopFormerWriters(ctx, writer, r.ID, former); err != nil {
		return err
	}
	if err := w.stopSeedWriters(ctx, writer, r, step); err != nil {
		return err
	}
	if err := w.runHandler(ctx, writer, step); err != nil {
		return w.takeBack(before, err)
	}
	if trial.last != nil {
		err = trial.conclude(step)
	} else {
		err = w.awaitStarted(ctx, step, r)
	}
	if err != nil {
		return err
	}
	return writer.Finish()
}

func (w *work) recordStep(ctx context.Context, step plan.Step, r resource.Resource) error {
	// Only a new check must pass. Nothing else that is recorded can make a workload fail.
	if step.OnWorkload() && !reflect.DeepEqual(w.Record.Entries[step.Key].Resource.Ready, r.Ready) {
		if _, err := w.awaitReady(ctx, r); err != nil {
			return err
		}
	}
	return w.Amend(step.Key, func(e *journal.Entry) {
		e.Resource = r
		if step.Spares {
			e.Pending = false
			e.Due = false
		}
	})
}

// runHandler keeps a module's probe from waiting out its timeout for a workload that is dead, or when it failed before.
func (w *work) runHandler(ctx context.Context, writer machine.Writer, step plan.Step) error {
	handler := w.handlers[step.Key]
	check, isCheck := handler.(handlers.HealthCheck)
	switch {
	case step.Once:
		return w.applyOnce(ctx, writer, step)
	case !isCheck:
		return handler.Apply(ctx, writer, step)
	case w.hasSkippedWorkload(step.Module()), slices.Contains(w.FailedBefore, step.Key):
		return check.Probe(ctx, writer)
	default:
		return w.guarded(ctx, func(ctx context.Context) error { return handler.Apply(ctx, writer, step) })
	}
}

// hooksAfter returns the phases and probes that a step makes due, past a place in the declaration.
func (w *work) hooksAfter(step plan.Step, place int) []resource.Key {
	if !step.ChangesModule() {
		return nil
	}
	hooks := slices.Clone(w.hooks[step.Module()])
	return slices.DeleteFunc(hooks, func(key resource.Key) bool { return w.order[key] <= place })
}

// withModuleDeadline starts a module's clock at its first step.
func (w *work) withModuleDeadline(ctx context.Context, module string) (context.Context, context.CancelFunc) {
	timeout := cmp.Or(w.Declaration.Modules[module].Timeout, resource.Duration(machine.StepTimeout))
	if w.deadlines[module].IsZero() {
		w.deadlines[module] = time.Now().Add(time.Duration(timeout))
	}
	return context.WithDeadlineCause(ctx, w.deadlines[module], fmt.Errorf("the module's timeout of %s has passed", timeout))
}

// awaitPredecessors waits for the checks before r in its module, changed or not.
func (w *work) awaitPredecessors(ctx context.Context, r resource.Resource) error {
	for _, earlier := range w.Declaration.Resources[:w.order[r.Key()]] {
		if earlier.Ready == nil || w.ready[earlier.Key()] || earlier.Module() != r.Module() {
			continue
		}
		err := errors.New("that isn't ready")
		if !w.skipped[earlier.Key()] {
			_, err = w.awaitReady(ctx, earlier)
		}
		if _, isAnothers := errors.AsType[workloadError](err); isAnothers {
			return err
		} else if err != nil {
			return workloadError{error: fmt.Errorf("it comes after %s, and %w", earlier.ID, err), key: earlier.Key()}
		}
	}
	return nil
}

// interruptedCleanup is how long a cleanup phase may keep the node's lock once Outfit has gone.
const interruptedCleanup = 10 * time.Second

// cleanUpAfter runs the cleanup phase that the module of a failed step had still to come. That
// gets the module's timeout afresh, and stays due.
func (w *work) cleanUpAfter(ctx context.Context, failed int) {
	module := w.Steps[failed].Module()
	if ctx.Err() != nil {
		begun := slices.ContainsFunc(w.Record.Ordered(), func(e *journal.Entry) bool { return e.Resource.Module() == module && e.Pending })
		if !begun {
			return
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), interruptedCleanup)
		defer cancel()
	}
	for _, r := range plan.Changing(w.Declaration.Resources, w.Steps[failed+1:]) {
		phase, isPhase := r.Body.(*resource.Phase)
		if !isPhase || phase.Name != resource.Cleanup || r.Module() != module {
			continue
		}
		delete(w.deadlines, module)
		ctx, cancel := w.withModuleDeadline(ctx, module)
		err := handlers.RunPhase(ctx, w.Runner(w.scope()), r, phase)
		cancel()
		if err != nil {
			w.warn(fmt.Sprintf("%s failed too: %v", r.ID, err))
		} else {
			w.note("ran " + r.ID)
		}
	}
}
