package rollout

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
)

// commit enrols the new nodes, mints what is wanted and saves the state with the release, before
// anything that depends on it is sent.
func (a *applier) commit(ctx context.Context) error {
	newNodes := filter(a.runs, func(n *nodeRun) bool { return !a.isEnrolled(n.name) })
	if err := eachNode(newNodes, func(n *nodeRun) error { return a.enrol(ctx, n) }); err != nil {
		return err
	}
	for _, n := range newNodes {
		a.next.Edit(n.name, n.recordEnrolment)
	}
	for _, n := range a.runs {
		n.attested.EnrolIn(a.next)
		if !n.spec().Local {
			a.next.Edit(n.name, func(node *state.Node) { node.Architecture = n.architecture })
		}
	}
	if err := a.escrowAll(ctx); err != nil {
		return err
	}
	work := a.plan.draft.work
	next, err := work.Do(a.next)
	if err != nil {
		return err
	}
	if err := a.resealOnNodes(ctx, next); err != nil {
		return err
	}
	release := a.openRelease(ctx, next)
	if err := a.fleet.Project.SaveOverrides(); err != nil {
		return err
	}
	if err := a.save(next); err != nil {
		return err
	}
	a.release = release
	if len(newNodes) == 0 && work.Idle() {
		return nil
	}
	return a.replaceStandIns()
}

func (a *applier) enrol(ctx context.Context, n *nodeRun) error {
	if err := n.lock(ctx, a.id); err != nil {
		return err
	}
	defer n.endVisit()
	return n.client.Enrol(ctx, protocol.Enrol{Afresh: a.next.Nodes[n.name].Forgotten})
}

func (n *nodeRun) recordEnrolment(node *state.Node) {
	if node.Forgotten {
		node.History = nil
		if previous := n.planned.Previous; previous.ID != "" { // a revert may take it back there
			node.History = []state.NodeRelease{{Release: previous.ID, Number: previous.Number}}
		}
	}
	node.Keys = n.hello().Keys
	node.Forgotten = false
	node.ForgottenKey = ""
}

// replaceStandIns renders again, now that the keys, secrets and certificates exist for which the plan had stand-ins.
func (a *applier) replaceStandIns() error {
	a.lastWave = nil
	final, err := a.render(a.next)
	if err != nil {
		return err
	}
	for _, n := range a.runs {
		if err := requireAsPlanned(n.planned, n.declared, final.nodes[n.name]); err != nil {
			return n.recordError(err)
		}
		n.declared = final.nodes[n.name]
	}
	return nil
}

// requireAsPlanned fails unless each resource that differs in the final declaration has a step.
// Only what is new had a stand-in, so any other difference is one that the user hasn't seen.
func requireAsPlanned(planned NodePlan, drafted, final render.Rendered) error {
	bodies := map[resource.Key]resource.Body{}
	for _, item := range drafted.Resources {
		bodies[item.Key()] = item.Body
	}
	hasStep := map[resource.Key]bool{}
	for _, item := range plan.Changing(drafted.Resources, planned.mainSteps()) {
		hasStep[item.Key()] = true
	}
	for _, item := range final.Resources {
		before := bodies[item.Key()]
		mayDiffer := planned.engineOnly || hasStep[item.Key()]
		if before == nil || !mayDiffer && resource.Fingerprint(before) != resource.Fingerprint(item.Body) {
			return fmt.Errorf("%s depends on what has just been minted, which the plan didn't show; run the command again", item.ID)
		}
	}
	if final.Provisional || len(final.Resources) != len(drafted.Resources) {
		return errors.New("its declaration isn't what was planned; run the command again")
	}
	return nil
}
