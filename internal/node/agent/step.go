package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

func (w *work) take(ctx context.Context, step plan.Step) error {
	w.tell(protocol.Event{Starting: step.ID}, 0)
	err := context.Cause(ctx)
	if err == nil && step.Action == plan.Remove {
		err = w.removeStep(ctx, step)
	} else if err == nil {
		err = w.applyStep(ctx, step)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", step.Type, step.ID, err)
	}
	return nil
}

// lastRestarter is a handler whose effect outlasts its resource, and so must see what that followed go.
type lastRestarter interface {
	restartLast(context.Context, *work) error
}

func (w *work) removeStep(ctx context.Context, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	r, due := w.record.Entries[step.Key].Resource, w.hooksAfter(step, -1)
	if !r.OnlyRuns() {
		due = append(due, w.formerFollowers[r.ID]...)
	}
	if err := w.write(journal.Change{Entries: w.pending(step.Key, due)}); err != nil {
		return err
	}
	handler := handlerFor(r)
	if err := handler.remove(ctx, w); err != nil {
		return err
	}
	if follower, follows := handler.(lastRestarter); follows && step.Restart {
		if err := follower.restartLast(ctx, w); err != nil {
			return err
		}
	}
	return w.write(journal.Change{Entries: map[resource.Key]*journal.Entry{step.Key: nil}})
}

func (w *work) applyStep(ctx context.Context, step plan.Step) error {
	r := w.Declaration.Resources[w.order[step.Key]]
	ctx, cancel := w.withModuleDeadline(ctx, r.Module())
	defer cancel()
	if step.Action == plan.Record {
		if err := w.awaitReady(ctx, r); err != nil {
			return err
		}
		return w.amend(step.Key, func(e *journal.Entry) { e.Resource = r })
	}
	if err := w.awaitPredecessors(ctx, r); err != nil {
		return err
	}
	// Found now, this leaves a running container as it is, and not pending.
	if missing := w.missingMounts(r); len(missing) > 0 {
		return plan.MissingMount(missing[0])
	}
	if err := w.write(w.intent(r, step)); err != nil {
		return err
	}
	if err := handlerFor(r).apply(ctx, w, step); err != nil {
		return err
	}
	if err := w.awaitReady(ctx, r); err != nil {
		return err
	}
	return w.write(w.completion(r))
}

// intent marks r as pending, and with it all that follow r, so that their restart
// isn't lost if the apply stops in between.
func (w *work) intent(r resource.Resource, step plan.Step) journal.Change {
	due := slices.Concat(w.followers[r.ID], w.hooksAfter(step, w.order[r.Key()]))
	if w.reverting {
		due = append(due, w.formerFollowers[r.ID]...)
	}
	entries := w.pending(r.Key(), due)
	entries[r.Key()].Resource, entries[r.Key()].Order = r, w.order[r.Key()]
	entries[r.Key()].Role = w.Declaration.RoleOf(r.ID)
	return journal.Change{Entries: entries}
}

// pending returns one entry marked as begun, and those of some others that the node has marked as due.
func (w *work) pending(begun resource.Key, due []resource.Key) map[resource.Key]*journal.Entry {
	entries := map[resource.Key]*journal.Entry{}
	for _, key := range due {
		if existing := w.record.Entries[key]; existing != nil && !existing.Pending {
			entries[key] = new(*existing)
			entries[key].Pending, entries[key].Due = true, true
		}
	}
	entries[begun] = new(*cmp.Or(w.record.Entries[begun], &journal.Entry{}))
	entries[begun].Pending, entries[begun].Due = true, false
	return entries
}

// hooksAfter returns the phases and probes that a step makes due, past a place in the declaration.
func (w *work) hooksAfter(step plan.Step, place int) []resource.Key {
	return slices.DeleteFunc(slices.Clone(w.hooks[step.Module()]), func(key resource.Key) bool { return !step.ChangesModule() || w.order[key] <= place })
}

func (w *work) completion(r resource.Resource) journal.Change {
	entry := *w.record.Entries[r.Key()]
	entry.Pending = false
	change := journal.Change{Entries: map[resource.Key]*journal.Entry{r.Key(): &entry}}
	if used, uses := r.Image(); uses {
		image := *w.record.Images[used.Digest]
		image.Used = true
		change.Images = map[digest.Digest]*journal.Image{used.Digest: &image}
	}
	return change
}

// withModuleDeadline starts a module's clock at its first step.
func (w *work) withModuleDeadline(ctx context.Context, module string) (context.Context, context.CancelFunc) {
	timeout := cmp.Or(w.Declaration.Modules[module].Timeout, resource.Duration(stepTimeout))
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
		if err := w.awaitReady(ctx, earlier); err != nil {
			return fmt.Errorf("it comes after %s, and %w", earlier.ID, err)
		}
	}
	return nil
}
