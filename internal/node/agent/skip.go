package agent

import (
	"slices"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// skip has the work pass over some resources' steps. What is pending stays so, for the next apply.
func (w *work) skip(keys []resource.Key) {
	for _, key := range keys {
		w.skipped[key] = true
	}
}

// excuseSkippedRepairs marks them as pending in the fallback too. They were broken before the release,
// so a revert neither tries them again nor fails because of them.
func (w *work) excuseSkippedRepairs() error {
	excused := map[resource.Key]bool{}
	for _, step := range w.Steps {
		if entry := w.Record.Entries[step.Key]; step.Upkeep && w.skipped[step.Key] && entry != nil && entry.Pending {
			excused[step.Key] = true
		}
	}
	if len(excused) == 0 {
		return nil
	}
	fallback, err := w.Ledger.Fallback()
	if err != nil {
		return err
	}
	for i, applied := range fallback.Applied {
		fallback.Applied[i].Pending = applied.Pending || excused[applied.Resource.Key()]
	}
	return w.Ledger.SetFallback(fallback)
}

// hasSkippedWorkload reports whether one of a module's containers or services is known not to work.
func (w *work) hasSkippedWorkload(module string) bool {
	return slices.ContainsFunc(w.Steps, func(step plan.Step) bool {
		return step.OnWorkload() && step.Module() == module && w.skipped[step.Key]
	})
}
