package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// applyOnce runs a `once` step if the plan gave it to this node, and keeps the record that Outfit goes by.
// The steps of a revert, a rollback and a repair have no record, so they run nothing.
func (w *work) applyOnce(ctx context.Context, writer machine.Writer, step plan.Step) error {
	if step.OnceRecord == nil {
		return nil
	}
	record := *step.OnceRecord
	if !step.Runs {
		return w.writeOnce(step.ID, record, resource.OncePassed)
	}
	if last := w.Record.Once[step.ID]; last != nil && last.Once == record.Once && last.Attempt == record.Attempt {
		return errors.New("this release has started it before, and it is never retried")
	}
	if err := w.writeOnce(step.ID, record, resource.OnceUnknown); err != nil {
		return err
	}
	err := w.handlers[step.Key].Apply(ctx, writer, step)
	switch {
	case err == nil:
		return w.writeOnce(step.ID, record, resource.OncePassed)
	case ctx.Err() != nil || errors.Is(err, handlers.ErrLostTrack):
		return fmt.Errorf("it was cut off, so there is no telling how far it got: %w", err)
	default:
		return errors.Join(err, w.writeOnce(step.ID, record, resource.OnceFailed))
	}
}

func (w *work) writeOnce(id string, record resource.OnceRecord, outcome resource.OnceOutcome) error {
	record.Outcome = outcome
	return w.Write(journal.Change{Once: map[string]*resource.OnceRecord{id: &record}})
}

// forgetOnce drops the record of a step that has left the project, whose data may be new by the time it returns.
func (w *work) forgetOnce(step plan.Step) error {
	if w.reverting || w.Rollback || w.Record.Once[step.ID] == nil {
		return nil
	}
	return w.Write(journal.Change{Once: map[string]*resource.OnceRecord{step.ID: nil}})
}

// onceRecords returns nil if the node has none.
func (n *node) onceRecords() map[string]resource.OnceRecord {
	if len(n.Record.Once) == 0 {
		return nil
	}
	records := map[string]resource.OnceRecord{}
	for id, record := range n.Record.Once {
		records[id] = *record
	}
	return records
}
