package handlers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	register(func(body *resource.Phase, r resource.Resource) Handler { return phase{body, hook{r}} })
}

// hook is what phases and probes share: nothing of them stays on the node.
type hook struct{ resource resource.Resource }

func (h hook) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	return observeCommands(ctx, node, h.resource)
}

func (hook) Remove(context.Context, machine.Writer) error { return nil }

type phase struct {
	*resource.Phase
	hook
}

func (p phase) Apply(ctx context.Context, node machine.Writer, _ plan.Step) error {
	return RunPhase(ctx, node, p.resource, p.Phase)
}

// RunPhase runs the steps of r's phase. It needs no Writer, so a cleanup can follow a failed step and still be due afterwards.
func RunPhase(ctx context.Context, node machine.Runner, r resource.Resource, body *resource.Phase) error {
	for _, batch := range batches(body.Steps) {
		errs := parallel.Map(batch, len(batch), func(step resource.PhaseStep) error { return runPhaseStep(ctx, node, r, step) })
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}

// batches groups the steps that run at once: those of one order, if all of them are parallel.
func batches(steps []resource.PhaseStep) [][]resource.PhaseStep {
	var all [][]resource.PhaseStep
	for len(steps) > 0 {
		end := 1
		for end < len(steps) && steps[end].Order == steps[0].Order {
			end++
		}
		size := end
		if slices.ContainsFunc(steps[:end], func(step resource.PhaseStep) bool { return !step.Parallel }) {
			size = 1
		}
		all = slices.AppendSeq(all, slices.Chunk(steps[:end], size))
		steps = steps[end:]
	}
	return all
}

func runPhaseStep(ctx context.Context, node machine.Runner, r resource.Resource, step resource.PhaseStep) error {
	err := withRetries(ctx, node, r, func(output io.Writer) error {
		return node.Run(ctx, engine.Command{Args: step.Command}, node.Root().ContainerName(step.Container), output)
	})
	if err == nil {
		return nil
	}
	err = fmt.Errorf("`%s`: %w", resource.CommandLine(step.Command), err)
	if step.Required || ctx.Err() != nil {
		return err
	}
	node.Warnf("%s has a step that failed, but isn't required: %v", r.ID, err)
	return nil
}
