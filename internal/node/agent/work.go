package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/node/change"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// work is some steps of a release or of a revert, under the node's lock.
type work struct {
	*node
	protocol.Begin
	reverting bool
	// order is each declared resource's place in the declaration.
	order map[resource.Key]int
	// followers are the resources that have an id in their restart_on.
	followers map[string][]resource.Key
	// formerFollowers are as the node had them before these steps.
	formerFollowers map[string][]resource.Key
	// hooks are each module's phases and probes.
	hooks map[string][]resource.Key

	// handlers are those of the changing resources, once they are prepared.
	handlers  map[resource.Key]handlers.Handler
	prepared  bool
	opened    bool
	ready     map[resource.Key]bool
	deadlines map[string]time.Time
	// kept are the modules that a revert leaves as they are.
	kept []string
	// skipped are the resources whose steps Outfit has given up on.
	skipped      map[resource.Key]bool
	watched      []*watched
	disturbances []disturbance
	// unprepared says why a repair can't be run.
	unprepared map[resource.Key]error
	// upgrades are the containers whose data must be rebuilt for their new images.
	upgrades map[resource.Key]bool
	// halted has the modules of which a phase has failed in a rollback.
	halted []string

	// reporting guards done, and keeps commands that run at once from mixing their events.
	reporting sync.Mutex
	done      int
}

func newWork(n *node, begin protocol.Begin) *work {
	w := &work{
		node:            n,
		Begin:           begin,
		order:           map[resource.Key]int{},
		followers:       map[string][]resource.Key{},
		formerFollowers: map[string][]resource.Key{},
		hooks:           map[string][]resource.Key{},
		handlers:        map[resource.Key]handlers.Handler{},
		ready:           map[resource.Key]bool{},
		deadlines:       map[string]time.Time{},
		skipped:         map[resource.Key]bool{},
		unprepared:      map[resource.Key]error{},
		upgrades:        map[resource.Key]bool{},
	}
	for i, r := range begin.Declaration.Resources {
		w.order[r.Key()] = i
		for _, id := range r.RestartOn {
			w.followers[id] = append(w.followers[id], r.Key())
		}
		if r.IsHook() {
			w.hooks[r.Module()] = append(w.hooks[r.Module()], r.Key())
		}
	}
	for key, entry := range n.Record.Entries {
		for _, id := range entry.Resource.RestartOn {
			w.formerFollowers[id] = append(w.formerFollowers[id], key)
		}
	}
	return w
}

func (w *work) checkSteps() error {
	for _, step := range w.Steps {
		_, known := w.order[step.Key]
		if step.Action == plan.Remove {
			known = w.Record.Entries[step.Key] != nil
		}
		if !known {
			return fmt.Errorf("the step for %s names no resource", step.ID)
		}
	}
	return nil
}

func (w *work) scope() change.Scope {
	return change.Scope{Declaration: w.Declaration, Reverting: w.reverting, Note: w.note, Warn: w.warn}
}

func (w *work) note(text string) { w.report(protocol.Event{Note: text}, 0) }

func (w *work) warn(text string) { w.report(protocol.Event{Warning: text}, 0) }

// report sends an event, once some more steps have finished.
func (w *work) report(event protocol.Event, finished int) {
	w.reporting.Lock()
	defer w.reporting.Unlock()
	w.done += finished
	event.Done = w.done
	w.emit(event)
}

// apply stops at the first step that fails. That one stays pending, so that a revert or the
// next apply takes it up.
func (w *work) apply(ctx context.Context, until int) error {
	if !w.prepared {
		return errors.New("apply came before prepare")
	}
	if err := w.open(ctx); err != nil {
		return err
	}
	if err := w.excuseSkippedRepairs(); err != nil {
		return err
	}
	for w.done < min(until, len(w.Steps)) {
		if err := w.nextStep(ctx); err != nil {
			return err
		}
	}
	if err := w.watch(ctx, w.watched); err != nil {
		return w.failed(ctx, "", err)
	}
	if w.done < len(w.Steps) {
		return nil
	}
	return w.Write(journal.Change{Entries: w.reordered(), Volumes: w.unrecordedVolumes()})
}

func (w *work) nextStep(ctx context.Context) error {
	step := w.Steps[w.done]
	// Neither other modules' steps, nor a `once` step and the wait for one, count against a module's timeout.
	if w.done > 0 && (w.Steps[w.done-1].Module() != step.Module() || w.Steps[w.done-1].Once || step.Once) {
		delete(w.deadlines, step.Module())
	}
	if w.skipped[step.Key] {
		w.report(protocol.Event{}, 1)
		return nil
	}
	if !step.Upkeep {
		if err := w.watchRepairs(ctx); err != nil {
			return w.failed(ctx, "", err)
		}
	}
	if w.Rollback && isCommand(step) {
		return w.tryCommand(ctx, step)
	}
	if err := w.runStep(ctx, step); err != nil {
		w.cleanUpAfter(ctx, w.done)
		return w.failed(ctx, step.Key, err)
	}
	w.report(protocol.Event{Note: step.Outcome()}, 1)
	return nil
}

// failed tells Outfit which resource a failure is of: that of the step in hand, unless err names another.
func (w *work) failed(ctx context.Context, key resource.Key, err error) error {
	if ctx.Err() != nil {
		return err
	}
	if failure, isWorkloads := errors.AsType[workloadError](err); isWorkloads {
		key = failure.key
	}
	w.report(protocol.Event{Failed: key}, 0)
	return w.noteExit(err)
}

// reordered returns the entries whose place or role in the declaration has changed.
func (w *work) reordered() map[resource.Key]*journal.Entry {
	moved := map[resource.Key]*journal.Entry{}
	for key, entry := range w.Record.Entries {
		role := w.Declaration.RoleOf(entry.Resource.ID)
		if place, declared := w.order[key]; declared && (entry.Order != place || entry.Role != role) {
			moved[key] = new(*entry)
			moved[key].Order = place
			moved[key].Role = role
		}
	}
	return moved
}
