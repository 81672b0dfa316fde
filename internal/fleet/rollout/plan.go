package rollout

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/spec"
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
		err = errors.Join(r.refuseTwins(), r.requireAddresses(), eachNode(r.Nodes, r.checkSteps), r.planWithdrawals(), r.checkOthers(ctx))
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
	if r.findBehind(); r.Restores > 0 {
		r.warnOfRollback(ctx)
		return ctx.Err()
	}
	return r.fleet.Gate.WarnOfSuperseded(ctx, r.targets(), r.Images)
}

// planNodes reports whether the nodes told something that their declarations didn't allow for.
func (r *Rollout) planNodes(ctx context.Context) (stale bool, _ error) {
	var learning sync.Mutex
	err := eachNode(r.Nodes, func(n *Node) error {
		defer n.rest()
		report, err := r.inspect(ctx, n)
		if err == nil {
			n.previous, err = n.client.Release, r.fleet.CheckNewcomer(n.Name, n.client.Hello)
			n.lagging = r.fleet.Project.State.Nodes[n.Name].Later(n.previous.ID).Release != ""
		}
		if err == nil {
			n.Steps, err = r.stepsFor(n, report)
		}
		if err != nil {
			return err
		}
		n.applied = report.Applied
		n.Notes = slices.Concat(report.Notes, n.rendered.Notes, n.remarks())
		learning.Lock()
		defer learning.Unlock()
		if !n.held && r.applying && n.takesPart() && r.holding < mostHeld {
			n.held, r.holding = true, r.holding+1
		}
		stale = r.learn(n, report.Machine) || stale
		return nil
	})
	return stale, err
}

func (r *Rollout) inspect(ctx context.Context, n *Node) (protocol.Report, error) {
	if err := r.trust(ctx, n); err != nil {
		return protocol.Report{}, err
	}
	report, err := n.client.Inspect(ctx, n.rendered.Declaration)
	if err != nil {
		return report, err
	}
	return report, r.fleet.CheckRelease(n.Name, n.client.Hello)
}

// remarks are what a user should know before the node is changed.
func (n *Node) remarks() (notes []string) {
	hello := n.hello()
	if n.attested.Enrolled {
		notes = append(notes, "its TPM's key is new, and an apply enrols it")
	}
	if n.partial {
		notes = append(notes, "its engine is down, so these are only the steps up to the engine's own service")
	}
	if remark := fleet.ReleaseRemark(hello); remark != "" {
		notes = append(notes, remark)
	}
	if len(n.Steps) > 0 && hello.NoTimer != "" {
		notes = append(notes, "no timer can be armed, because "+hello.NoTimer+": if Outfit loses it halfway, it stays so until the next apply")
	}
	for _, step := range n.Steps {
		if note := step.Module() + " says `revert: false`, so a failure leaves it as it is then"; n.rendered.Modules[step.Module()].Irreversible && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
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
		if other, taken := machines[n.hello().Identity]; taken {
			return fault.Invalid.Errorf("the nodes %s and %s are the same machine", other, n.Name)
		}
		machines[n.hello().Identity] = n.Name
	}
	return nil
}

func (r *Rollout) checkPlatforms(n *Node) error {
	if r.Restores > 0 {
		return r.requireHeld(n)
	}
	var errs []error
	for _, used := range resource.Images(n.rendered.Resources) {
		if !n.holds(used.Digest) || r.accepts(used) {
			errs = append(errs, r.fleet.Gate.Supports(used, oci.Linux(n.client.Architecture)))
		}
	}
	return errors.Join(errs...)
}
