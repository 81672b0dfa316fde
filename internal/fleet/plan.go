package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/plan"
	"github.com/outfit/outfit/internal/protocol"
	"github.com/outfit/outfit/internal/spec"
)

// Plan inspects every node and works out its steps. It changes no resource and no state.
func (r *Rollout) Plan(ctx context.Context) error {
	if err := r.admit(ctx); err != nil {
		return err
	}
	r.warnOfHeld()
	stale, err := r.planNodes(ctx)
	if err == nil && stale { // they have told all that they can, so once more is enough
		if err = r.wire(); err == nil {
			_, err = r.planNodes(ctx)
		}
	}
	if err == nil {
		err = errors.Join(r.refuseTwins(), r.requireAddresses(), eachNode(r.Nodes, r.checkSteps), r.planWithdrawals())
	}
	if err != nil {
		return err
	}
	if err := r.work.Unlock(r.next); err != nil && r.applying {
		return err
	} else if err != nil {
		r.fleet.Progress.Warn("an apply would stop, because " + err.Error())
	}
	r.warnOfWiring()
	r.findBehind()
	return r.fleet.Gate.WarnOfSuperseded(ctx, r.targets(), r.Images)
}

// planNodes reports whether the nodes told something that their declarations didn't allow for.
func (r *Rollout) planNodes(ctx context.Context) (stale bool, _ error) {
	var learning sync.Mutex
	err := eachNode(r.Nodes, func(n *Node) error {
		report, err := r.inspect(ctx, n)
		if err == nil {
			err = r.fleet.checkNewcomer(n.Name, n.client.Hello)
		}
		if err == nil {
			n.Steps, err = r.stepsFor(n, report)
		}
		if err != nil {
			return err
		}
		if n.Notes = slices.Concat(report.Notes, n.rendered.Notes); n.partial {
			n.Notes = append(n.Notes, "its engine is down, so these are only the steps up to the engine's own service")
		}
		n.hangUpIfIdle()
		learning.Lock()
		defer learning.Unlock()
		stale = r.learn(n, report.Machine) || stale
		return nil
	})
	return stale, err
}

func (r *Rollout) inspect(ctx context.Context, n *Node) (protocol.Report, error) {
	if err := r.reach(ctx, n); err != nil {
		return protocol.Report{}, err
	}
	report, err := n.client.Inspect(ctx, n.rendered.Declaration)
	n.revision = report.Revision
	return report, err
}

func (r *Rollout) stepsFor(n *Node, report protocol.Report) ([]plan.Step, error) {
	wanted := n.rendered.Resources
	steps := plan.Make(wanted, report.Snapshot)
	if n.partial = report.EngineDown != ""; n.partial {
		if steps = plan.ToReviveEngine(wanted, report.Snapshot, steps); len(steps) == 0 {
			return nil, fault.WithHint(errors.New(report.EngineDown),
				"start it on the node, or declare its unit as a service; the steps up to that service then run first")
		}
		wanted = plan.Changing(wanted, steps)
	}
	if err := errors.Join(plan.Unmet(n.rendered.Modules, report.Snapshot), plan.Obstacles(wanted, report.Snapshot, steps), r.checkPlatforms(n)); err != nil {
		return nil, err
	}
	return steps, nil
}

func (r *Rollout) refuseTwins() error {
	machines := map[string]spec.Name{}
	for _, n := range r.Nodes {
		if other, taken := machines[n.client.Identity]; taken {
			return fault.Invalid.Errorf("the nodes %s and %s are the same machine", other, n.Name)
		}
		machines[n.client.Identity] = n.Name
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
