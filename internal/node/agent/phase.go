package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// hook is what phases and probes share with a run: nothing of them stays on the node.
type hook struct{ resource resource.Resource }

func (h hook) observe(ctx context.Context, n *node) (plan.Observation, error) {
	return run{resource: h.resource}.observe(ctx, n)
}

func (hook) remove(context.Context, *work) error { return nil }

type phase struct {
	*resource.Phase
	hook
}

func (p phase) apply(ctx context.Context, w *work, _ plan.Step) error {
	for rest := p.Steps; len(rest) > 0; {
		equal := rest
		if end := slices.IndexFunc(rest, func(step resource.PhaseStep) bool { return step.Order != rest[0].Order }); end >= 0 {
			equal = rest[:end]
		}
		rest = rest[len(equal):]
		together := len(equal)
		if slices.ContainsFunc(equal, func(step resource.PhaseStep) bool { return !step.Parallel }) {
			together = 1
		}
		for steps := range slices.Chunk(equal, together) {
			if err := errors.Join(parallel.Map(steps, together, func(step resource.PhaseStep) error { return p.take(ctx, w, step) })...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p phase) take(ctx context.Context, w *work, step resource.PhaseStep) error {
	command := &resource.Run{Command: step.Command, Container: step.Container}
	err := run{command, resource.Resource{ID: p.resource.ID, Body: command}}.apply(ctx, w, plan.Step{})
	if err == nil {
		return nil
	}
	if err = fmt.Errorf("`%s`: %w", resource.CommandLine(step.Command), err); step.Required || ctx.Err() != nil {
		return err
	}
	w.warn("%s has a step that failed, but isn't required: %v", p.resource.ID, err)
	return nil
}

// cleanUpAfter runs the cleanup that the module of a failed step had still to come. It
// gets the module's timeout afresh, and stays due.
func (w *work) cleanUpAfter(ctx context.Context, failed int) {
	module := w.Steps[failed].Module()
	for _, r := range plan.Changing(w.Declaration.Resources, w.Steps[failed+1:]) {
		if body, isPhase := r.Body.(*resource.Phase); isPhase && body.Name == resource.Cleanup && r.Module() == module && ctx.Err() == nil {
			w.deadlines[module] = time.Time{}
			ctx, cancel := w.withModuleDeadline(ctx, module)
			err := handlerFor(r).apply(ctx, w, plan.Step{})
			if cancel(); err != nil {
				w.warn("%s failed too: %v", r.ID, err)
			} else {
				w.note("ran %s", r.ID)
			}
		}
	}
}
