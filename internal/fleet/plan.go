package fleet

import (
	"context"
	"errors"
	"fmt"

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
	return nil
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
	if err := errors.Join(obstacles(n.rendered.Resources, report.Snapshot), r.checkPlatforms(n)); err != nil {
		return err
	}
	n.Steps, n.Notes, n.revision = plan.Make(n.rendered.Resources, report.Snapshot), report.Notes, report.Revision
	if len(n.Steps) == 0 {
		n.client.Close()
	}
	return nil
}

// obstacles reports each cause once, however many resources it stands in the way of.
func obstacles(resources []decl.Resource, snapshot plan.Snapshot) error {
	var errs []error
	seen := map[string]bool{"": true}
	for _, resource := range resources {
		observation, observed := snapshot.Observed[resource.Key()]
		if !observed {
			observation.Obstacle = "the agent didn't report on it"
		}
		if !seen[observation.Obstacle] {
			seen[observation.Obstacle] = true
			errs = append(errs, fmt.Errorf("%s %s: %s", resource.Body.Type(), resource.ID, observation.Obstacle))
		}
	}
	return errors.Join(errs...)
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
