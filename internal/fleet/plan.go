package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/plan"
	"github.com/outfit/outfit/internal/spec"
)

// Plan inspects every node and works out its steps. It changes no resource.
func (r *Rollout) Plan(ctx context.Context) error {
	if err := r.admit(ctx); err != nil {
		return err
	}
	r.warnOfHeld()
	if err := eachNode(r.Nodes, func(n *Node) error { return r.planNode(ctx, n) }); err != nil {
		return err
	}
	machines := map[string]spec.Name{}
	for _, n := range r.Nodes {
		if other, taken := machines[n.client.Identity]; taken {
			return fault.Invalid.Errorf("the nodes %s and %s are the same machine", other, n.Name)
		}
		machines[n.client.Identity] = n.Name
	}
	return r.fleet.Gate.WarnOfSuperseded(ctx, slices.Sorted(maps.Values(machines)), r.Images)
}

func (r *Rollout) planNode(ctx context.Context, n *Node) (err error) {
	if n.client == nil {
		if n.client, err = r.fleet.connect(ctx, n.Name, false); err != nil {
			return err
		}
	}
	report, err := n.client.Inspect(ctx, n.rendered.Declaration)
	if err != nil {
		return err
	}
	wanted := n.rendered.Resources
	steps := plan.Make(wanted, report.Snapshot)
	if report.EngineDown != "" {
		if steps = plan.ToReviveEngine(wanted, report.Snapshot, steps); len(steps) == 0 {
			return fault.WithHint(errors.New(report.EngineDown),
				"start it on the node, or declare its unit as a service; the steps up to that service then run first")
		}
		wanted, n.partial = plan.Changing(wanted, steps), true
		report.Notes = append(report.Notes, "its engine is down, so these are only the steps up to the engine's own service")
	}
	if err := errors.Join(plan.Unmet(n.rendered.Modules, report.Snapshot), plan.Obstacles(wanted, report.Snapshot, steps), r.checkPlatforms(n)); err != nil {
		return err
	}
	n.Steps, n.Notes, n.revision = steps, report.Notes, report.Revision
	if len(n.Steps) == 0 {
		n.client.Close()
	}
	return nil
}

func (r *Rollout) checkPlatforms(n *Node) error {
	var errs []error
	for _, used := range decl.Images(n.rendered.Resources) {
		if !n.holds(used.Digest) {
			errs = append(errs, r.fleet.Gate.Supports(used, image.Linux(n.client.Architecture)))
		}
	}
	return errors.Join(errs...)
}
