package rollout

import (
	"context"
	"errors"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// inspect compares the node with a declaration.
func (n *node) inspect(ctx context.Context, declaration resource.Declaration) (protocol.Report, error) {
	if err := n.connectAndAttest(ctx); err != nil {
		return protocol.Report{}, err
	}
	report, err := n.client.Inspect(ctx, declaration)
	if err != nil {
		return protocol.Report{}, err
	}
	n.applied = report.Applied
	return report, n.fleet.CheckRelease(n.name, n.hello())
}

// planNode works out the steps of a node that has just been inspected.
func (r *Rollout) planNode(n *node, declared render.Rendered, report protocol.Report) (NodePlan, error) {
	has := n.hello().Release
	steps, blockedRepairs, err := stepsFor(declared.Declaration, report.Snapshot, has.Unsettled())
	if err != nil {
		return NodePlan{}, err
	}
	lagging := r.inputs.State.Nodes[n.name].Later(has).Release != ""
	planned := NodePlan{
		Name:       n.name,
		Steps:      withholdDiffs(steps, declared, report.Applied),
		Previous:   has,
		unsettled:  has.Unsettled() || has.Stage == resource.Stopped || lagging,
		engineOnly: report.EngineDown != "",
		running:    runningModules(declared.Declaration, report.Snapshot, steps),
		observed:   report.Observed,
		lost:       report.Lost,
		lostRules:  report.LostRules,
	}
	planned.blockedRepairs = blockedRepairs
	reverted := n.hello().Reverted
	planned.keepsStopped = has.Stage == resource.Stopped && (reverted == nil || reverted.Release.ID != has.ID)
	planned.Volumes = n.volumeChanges(declared, planned)
	planned.Notes = slices.Concat(report.Notes, declared.Notes, n.notes(planned, declared.Modules))
	return planned, nil
}

// stepsFor returns the steps that bring a node to a declaration, or what is in their way. While
// the node's engine is down, they only go as far as the engine's own service.
func stepsFor(declaration resource.Declaration, snapshot plan.Snapshot, takesOver bool) (steps []plan.Step, blockedRepairs, err error) {
	wanted := declaration.Resources
	steps = plan.Make(wanted, snapshot)
	plan.MarkInterruptions(steps, snapshot)
	plan.MarkReplacements(steps, wanted, snapshot)
	// What an unfinished release left to repair is a change of the release that takes it over.
	if !takesOver {
		plan.MarkUpkeep(steps, wanted, snapshot)
	}
	if snapshot.EngineDown != "" {
		steps = plan.ToReviveEngine(wanted, snapshot, steps)
		if len(steps) == 0 {
			return nil, nil, fault.WithHint(errors.New(snapshot.EngineDown),
				"start it on the node, or declare its unit as a service; the steps up to that service then run first")
		}
		wanted = plan.Changing(wanted, steps)
	}
	blockedRepairs, err = plan.Obstacles(wanted, snapshot, steps)
	if err := errors.Join(plan.Unmet(declaration.Modules, snapshot), err); err != nil {
		return nil, nil, errors.Join(err, blockedRepairs)
	}
	return steps, blockedRepairs, nil
}

// notes are what a user should know before the node is changed.
func (n *node) notes(planned NodePlan, modules map[string]resource.Module) []string {
	var notes []string
	hello := n.hello()
	if n.attested.Enrolled {
		notes = append(notes, "its TPM's key is new, and an apply enrols it")
	}
	if planned.blockedRepairs != nil {
		notes = append(notes, "a repair will fail, which reverts nothing: "+planned.blockedRepairs.Error())
	}
	if planned.lostRules != "" {
		notes = append(notes, planned.lostRules)
	}
	if planned.engineOnly {
		notes = append(notes, "its engine is down, so these are only the steps up to the engine's own service")
	}
	if remark := fleet.ReleaseNote(hello); remark != "" {
		notes = append(notes, remark)
	}
	if len(planned.Steps) > 0 && hello.NoTimer != "" {
		notes = append(notes, "no timer can be armed, because "+hello.NoTimer+": if Outfit loses it halfway, it stays so until the next apply")
	}
	for _, step := range planned.Steps {
		note := step.Module() + " says `revert: false`, so a failure leaves it as it is then"
		if modules[step.Module()].Irreversible && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}
