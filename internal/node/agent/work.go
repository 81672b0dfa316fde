package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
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
	order     map[resource.Key]int
	followers map[string][]resource.Key
	// formerFollowers are as the node had them before these steps.
	formerFollowers map[string][]resource.Key
	reverting       bool
	// hooks are each module's phases and probes.
	hooks map[string][]resource.Key
	// extractions are what Prepare found that each changing extract will write.
	extractions      map[resource.Key]*extraction
	prepared, opened bool

	// telling keeps steps that run together from mixing their events.
	telling   sync.Mutex
	done      int
	ready     map[resource.Key]bool
	deadlines map[string]time.Time
}

func newWork(n *node, begin protocol.Begin) *work {
	w := &work{
		node: n, Begin: begin,
		order: map[resource.Key]int{}, followers: map[string][]resource.Key{}, hooks: map[string][]resource.Key{}, extractions: map[resource.Key]*extraction{},
		formerFollowers: map[string][]resource.Key{}, ready: map[resource.Key]bool{}, deadlines: map[string]time.Time{},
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
	return w.write(journal.Change{Untidy: new(true)})
}

// amend changes a copy of one entry and writes that.
func (w *work) amend(key resource.Key, change func(*journal.Entry)) error {
	entry := *w.record.Entries[key]
	change(&entry)
	return w.write(journal.Change{Entries: map[resource.Key]*journal.Entry{key: &entry}})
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
func (w *work) changing() []resource.Resource { return plan.Changing(w.Declaration.Resources, w.Steps) }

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
	return w.write(journal.Change{Entries: w.reordered()})
}

// reordered returns the entries whose place in the declaration has changed.
func (w *work) reordered() map[resource.Key]*journal.Entry {
	moved := map[resource.Key]*journal.Entry{}
	for key, entry := range w.record.Entries {
		role := w.Declaration.RoleOf(entry.Resource.ID)
		if place, declared := w.order[key]; declared && (entry.Order != place || entry.Role != role) {
			moved[key] = new(*entry)
			moved[key].Order = place
			moved[key].Role = role
		}
	}
	return moved
}
