package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/ledger"
	"github.com/outfit/outfit/internal/plan"
	"github.com/outfit/outfit/internal/protocol"
)

// stepTimeout bounds what no module's timeout does: a removal, whose module may be gone,
// Outfit's own resources, and work that must finish once it has begun.
const stepTimeout = 10 * time.Minute

// uninterrupted outlasts the connection.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
}

// work is some steps of a release or of a revert, under the node's lock.
type work struct {
	*node
	protocol.Begin
	// order is each declared resource's place in the declaration.
	order     map[decl.Key]int
	followers map[string][]decl.Key
	// formerFollowers are as the node had them before these steps.
	formerFollowers map[string][]decl.Key
	reverting       bool
	// hooks are each module's phases and probes.
	hooks map[string][]decl.Key
	// extractions are what Prepare found that each changing extract will write.
	extractions      map[decl.Key]*extraction
	prepared, opened bool

	// telling keeps steps that run together from mixing their events.
	telling   sync.Mutex
	done      int
	ready     map[decl.Key]bool
	deadlines map[string]time.Time
}

func newWork(n *node, begin protocol.Begin) *work {
	w := &work{
		node: n, Begin: begin,
		order: map[decl.Key]int{}, followers: map[string][]decl.Key{}, hooks: map[string][]decl.Key{}, extractions: map[decl.Key]*extraction{},
		formerFollowers: map[string][]decl.Key{}, ready: map[decl.Key]bool{}, deadlines: map[string]time.Time{},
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
	for key, entry := range n.record.Entries {
		for _, id := range entry.Resource.RestartOn {
			w.formerFollowers[id] = append(w.formerFollowers[id], key)
		}
	}
	return w
}

func (w *work) start() error {
	for _, step := range w.Steps {
		_, declared := w.order[step.Key]
		if step.Action == plan.Remove && w.record.Entries[step.Key] == nil || step.Action != plan.Remove && !declared {
			return fmt.Errorf("the step for %s names no resource", step.ID)
		}
	}
	return w.write(ledger.Change{Untidy: new(true)})
}

// amend changes a copy of one entry and writes that.
func (w *work) amend(key decl.Key, change func(*ledger.Entry)) error {
	entry := *w.record.Entries[key]
	change(&entry)
	return w.write(ledger.Change{Entries: map[decl.Key]*ledger.Entry{key: &entry}})
}

func (w *work) note(format string, args ...any) {
	w.tell(protocol.Event{Note: fmt.Sprintf(format, args...)}, 0)
}

func (w *work) warn(format string, args ...any) {
	w.tell(protocol.Event{Warning: fmt.Sprintf(format, args...)}, 0)
}

func (w *work) tell(event protocol.Event, finished int) {
	w.telling.Lock()
	defer w.telling.Unlock()
	w.done += finished
	event.Done = w.done
	w.emit(event)
}

// changing returns the declared resources that steps will touch.
func (w *work) changing() []decl.Resource { return plan.Changing(w.Declaration.Resources, w.Steps) }

// apply stops at the first step that fails. That one stays pending, so that a revert or the
// next apply takes it up.
func (w *work) apply(ctx context.Context, until int) error {
	if !w.prepared {
		return errors.New("apply came before prepare")
	}
	if err := w.open(ctx); err != nil {
		return err
	}
	for i := w.done; i < min(until, len(w.Steps)); i++ {
		if err := w.take(ctx, w.Steps[i]); err != nil {
			w.cleanUpAfter(ctx, i)
			return err
		}
		w.tell(protocol.Event{Note: w.Steps[i].Outcome()}, 1)
	}
	if w.done < len(w.Steps) {
		return nil
	}
	return w.write(ledger.Change{Entries: w.reordered()})
}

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
	if err := w.write(ledger.Change{Entries: w.pending(step.Key, due)}); err != nil {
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
	return w.write(ledger.Change{Entries: map[decl.Key]*ledger.Entry{step.Key: nil}})
}

func (w *work) applyStep(ctx context.Context, step plan.Step) error {
	r := w.Declaration.Resources[w.order[step.Key]]
	ctx, cancel := w.withModuleDeadline(ctx, r.Module())
	defer cancel()
	if step.Action == plan.Record {
		if err := w.awaitReady(ctx, r); err != nil {
			return err
		}
		return w.amend(step.Key, func(e *ledger.Entry) { e.Resource = r })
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
func (w *work) intent(r decl.Resource, step plan.Step) ledger.Change {
	due := slices.Concat(w.followers[r.ID], w.hooksAfter(step, w.order[r.Key()]))
	if w.reverting {
		due = append(due, w.formerFollowers[r.ID]...)
	}
	entries := w.pending(r.Key(), due)
	entries[r.Key()].Resource, entries[r.Key()].Order = r, w.order[r.Key()]
	return ledger.Change{Entries: entries}
}

// pending returns one entry marked as begun, and those of some others that the node has marked as due.
func (w *work) pending(begun decl.Key, due []decl.Key) map[decl.Key]*ledger.Entry {
	entries := map[decl.Key]*ledger.Entry{}
	for _, key := range due {
		if existing := w.record.Entries[key]; existing != nil && !existing.Pending {
			entries[key] = new(*existing)
			entries[key].Pending, entries[key].Due = true, true
		}
	}
	entries[begun] = new(*cmp.Or(w.record.Entries[begun], &ledger.Entry{}))
	entries[begun].Pending, entries[begun].Due = true, false
	return entries
}

// hooksAfter returns the phases and probes that a step makes due, past a place in the declaration.
func (w *work) hooksAfter(step plan.Step, place int) []decl.Key {
	return slices.DeleteFunc(slices.Clone(w.hooks[step.Module()]), func(key decl.Key) bool { return !step.ChangesModule() || w.order[key] <= place })
}

func (w *work) completion(r decl.Resource) ledger.Change {
	entry := *w.record.Entries[r.Key()]
	entry.Pending = false
	change := ledger.Change{Entries: map[decl.Key]*ledger.Entry{r.Key(): &entry}}
	if used, uses := r.Image(); uses {
		image := *w.record.Images[used.Digest]
		image.Used = true
		change.Images = map[digest.Digest]*ledger.Image{used.Digest: &image}
	}
	return change
}

// withModuleDeadline starts a module's clock at its first step.
func (w *work) withModuleDeadline(ctx context.Context, module string) (context.Context, context.CancelFunc) {
	timeout := cmp.Or(w.Declaration.Modules[module].Timeout, decl.Duration(stepTimeout))
	if w.deadlines[module].IsZero() {
		w.deadlines[module] = time.Now().Add(time.Duration(timeout))
	}
	return context.WithDeadlineCause(ctx, w.deadlines[module], fmt.Errorf("the module's timeout of %s has passed", timeout))
}

// awaitPredecessors waits for the checks before r in its module, changed or not.
func (w *work) awaitPredecessors(ctx context.Context, r decl.Resource) error {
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

// reordered returns the entries whose place in the declaration has changed.
func (w *work) reordered() map[decl.Key]*ledger.Entry {
	moved := map[decl.Key]*ledger.Entry{}
	for key, entry := range w.record.Entries {
		if place, declared := w.order[key]; declared && entry.Order != place {
			moved[key] = new(*entry)
			moved[key].Order = place
		}
	}
	return moved
}
