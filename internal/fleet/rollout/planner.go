package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// planner puts a Plan together.
type planner struct {
	*Rollout
	plan Plan
	// departed, its copies, and the inventories of the nodes that aren't targets, are worked out when first needed.
	departed    []departure
	copies      [][]departure
	inventories map[spec.Name]*volume.Inventory
	// mu guards the rest, and the rollout's facts, while nodes are inspected.
	mu        sync.Mutex
	inspected map[spec.Name]NodePlan
	// staleFacts and staleArchitecture mean that a node has contradicted what the draft was made from.
	staleFacts        bool
	staleArchitecture bool
	keptOpen          int
}

// Plan works out what an apply would do. It changes no resource and no state. It calls onVerdicts
// before it inspects any node. With an error, it still returns as much as it found out.
func (r *Rollout) Plan(ctx context.Context, onVerdicts func([]gate.Result)) (Plan, error) {
	p := &planner{Rollout: r, inspected: map[spec.Name]NodePlan{}, inventories: map[spec.Name]*volume.Inventory{}}
	for _, n := range r.nodes {
		p.inventories[n.name] = &n.inventory
	}
	r.moves = nil
	err := p.run(ctx, onVerdicts)
	for _, n := range r.nodes {
		planned := p.inspected[n.name]
		planned.Name = n.name
		planned.Err = n.err
		p.plan.Nodes = append(p.plan.Nodes, planned)
	}
	if err != nil {
		p.plan.Once = nil // none has a node yet
	} else {
		p.assignOnce()
		p.planBackups()
		a := r.newApplier(p.plan, Options{})
		p.plan.Order = a.order()
		err = a.refuseOutages()
	}
	return p.plan, err
}

func (p *planner) run(ctx context.Context, onVerdicts func([]gate.Result)) error {
	if p.rollback != nil {
		p.plan.Restores = p.rollback.Release.Number
		for _, release := range p.rollback.Undoes {
			p.plan.Undoes = append(p.plan.Undoes, release.Number)
		}
	} else if err := p.judge(ctx); err != nil {
		return err
	}
	// A rejection waits for the facts, since it says what the nodes already run.
	rejected := slices.ContainsFunc(p.plan.Images, func(image gate.Result) bool { return len(image.Blocking()) > 0 })
	if !rejected {
		onVerdicts(p.plan.Images)
	}
	surveyErr := p.gatherFacts(ctx, p.plan.Images)
	if rejected {
		p.plan.Images = p.markRunning(ctx, p.plan.Images)
		onVerdicts(p.plan.Images)
	}
	if err := p.draft(); err != nil {
		return errors.Join(err, surveyErr)
	}
	p.warnOfKept(p.plan.Images)
	if err := p.inspectAll(ctx); err != nil {
		return err
	}
	if err := p.replanIfStale(ctx, onVerdicts); err != nil {
		return err
	}
	if err := p.planMoves(ctx); err != nil {
		return err
	}
	if err := p.moveSecrets(ctx); err != nil {
		return err
	}
	if err := p.check(ctx); err != nil {
		return err
	}
	if err := p.checkHealth(ctx); err != nil {
		return err
	}
	return p.warn(ctx)
}

func (p *planner) judge(ctx context.Context) error {
	if err := p.askArchitectures(ctx); err != nil {
		return err
	}
	images, err := p.judgeImages(ctx)
	if err != nil {
		return err
	}
	p.plan.Images = images
	return nil
}

// draft renders the targets, and fails unless their images are admitted.
func (p *planner) draft() error {
	d, err := p.makeDraft()
	if err != nil {
		return err
	}
	p.plan.draft = d
	p.plan.Bindings = d.bindings
	p.plan.Minted = d.work.Minted
	p.plan.Issued = d.work.Issued
	p.plan.Admins = d.work.Admins
	return p.admit(p.plan.Images, d.rendering)
}

// replanIfStale is for a known node that is no longer as the state says. The nodes have now told
// all that they can, so once more is enough.
func (p *planner) replanIfStale(ctx context.Context, onVerdicts func([]gate.Result)) error {
	if p.staleArchitecture {
		if err := p.judge(ctx); err != nil {
			return err
		}
		p.plan.Images = p.markRunning(ctx, p.plan.Images)
		onVerdicts(p.plan.Images)
	}
	if !p.staleFacts && !p.staleArchitecture {
		return nil
	}
	if err := p.draft(); err != nil {
		return err
	}
	return p.inspectAll(ctx)
}

func (p *planner) inspectAll(ctx context.Context) error {
	keyHolder := p.keyHolder()
	err := eachNode(p.nodes, func(n *node) error {
		if n.err != nil { // its survey failed, which is reported along with the other nodes' failures
			return n.err
		}
		defer n.endVisit()
		declared, report, err := p.inspectWithVolumes(ctx, n, p.plan.draft.nodes[n.name])
		if err != nil {
			return err
		}
		if err := p.fleet.CheckNewcomer(n.name, n.hello()); err != nil {
			return err
		}
		if err := p.openKept(ctx, n); err != nil {
			return err
		}
		if n == keyHolder {
			if err := p.openOutlineKey(ctx, n); err != nil {
				return err
			}
		}
		planned, err := p.planNode(n, declared, report)
		if err != nil {
			return err
		}
		p.record(n, planned, report.Machine)
		return nil
	})
	for _, n := range p.nodes {
		p.plan.draft.nodes[n.name] = p.plan.draft.nodes[n.name].WithVolumeNames(n.volumes.Names())
	}
	return err
}

// record takes in one node's inspection.
func (p *planner) record(n *node, planned NodePlan, machine plan.Machine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inspected[n.name] = planned
	if p.purpose == ToApply && planned.takesPart() && !n.keepOpen && p.keptOpen < maxKeptOpen {
		n.keepOpen = true
		p.keptOpen++
	}
	knownBusy := p.inputs.Facts[n.name].Busy
	newlyBusy := filter(machine.Busy, func(port resource.Socket) bool { return !slices.Contains(knownBusy, port) })
	moved := p.mergeNodeFacts(n, machine)
	if moved || publishesAny(p.plan.draft.nodes[n.name].Resources, newlyBusy) {
		p.staleFacts = true
	}
	actual := n.hello().Architecture
	if n.architecture != actual && len(p.fleet.Project.Uses[n.name].Images) > 0 && p.rollback == nil {
		p.staleArchitecture = true
	}
	n.architecture = actual
}

// check refuses what only shows once every node is inspected, and adds the last wave.
func (p *planner) check(ctx context.Context) error {
	d := p.plan.draft
	err := errors.Join(
		p.refuseSwitches(d, p.plan.Moves),
		p.refuseDuplicateMachines(),
		p.checkData(ctx),
		d.requireAddresses(),
		eachNode(p.nodes, p.checkNode),
		p.planOnce(),
		p.checkUpgrades(),
		p.planLastWave(),
		p.refuseBlockedRepairs(),
		p.checkOthers(ctx),
	)
	if err != nil {
		return err
	}
	if err := errors.Join(p.refuseIdleRollback(), p.findLostBlobs(ctx)); err != nil {
		return err
	}
	err = d.work.Unlock(d.next)
	if err != nil && p.purpose == ToPlan {
		p.fleet.Progress.Warn("an apply would stop, because " + err.Error())
		return nil
	}
	return err
}

func (p *planner) refuseDuplicateMachines() error {
	machines := map[string]spec.Name{}
	for _, n := range p.nodes {
		identity := n.hello().Identity
		if other, taken := machines[identity]; taken {
			return fault.Invalid.Errorf("the nodes %s and %s are the same machine", other, n.name)
		}
		machines[identity] = n.name
	}
	return nil
}

// checkNode comes once a node's platform and ports are settled, and its steps are known.
func (p *planner) checkNode(n *node) error {
	d := p.plan.draft
	steps := p.inspected[n.name].Steps
	resources := d.nodes[n.name].Resources
	if err := p.checkImages(n, resources, p.plan.Images); err != nil {
		return err
	}
	for _, step := range steps {
		grantee := spec.Name(step.Role.Grantee)
		if step.Action == plan.Remove && p.isAbsent(grantee) && !d.next.Nodes[grantee].Forgotten {
			err := fmt.Errorf("it has granted a credential to %s, and %s is missing", grantee, state.NodeFile(grantee))
			return fault.WithHint(err, fmt.Sprintf("pull or restore that; to withdraw the credential instead, run `outfit node forget %s`", grantee))
		}
	}
	return plan.Clashes(resources, p.inputs.Facts[n.name].Busy, steps)
}

// planLastWave adds the steps that wait until what is leaving the nodes has stopped.
func (p *planner) planLastWave() error {
	stopped, needsLastWave := p.afterStopping(p.plan.draft.next)
	if !needsLastWave {
		return nil
	}
	last, err := p.render(stopped)
	if err != nil {
		return err
	}
	p.plan.lastWave = &last
	for name, planned := range p.inspected {
		if !planned.engineOnly {
			afterwards := plan.Afterwards(p.plan.draft.nodes[name].Resources, last.nodes[name].Resources, planned.observed)
			planned.Steps = append(planned.Steps, withholdDiffs(afterwards, last.nodes[name], nil)...)
			p.inspected[name] = planned
		}
	}
	return nil
}

// checkOthers looks at the nodes that aren't targets, before a project's first release mints what
// all nodes share. One of them may show that the state is lost rather than new.
func (p *planner) checkOthers(ctx context.Context) error {
	if len(p.inputs.State.Releases) > 0 || !p.plan.draft.work.MintsShared() {
		return nil
	}
	return fleet.EachNode(p.otherNodes(), func(name spec.Name) error {
		client, err := p.fleet.Connect(ctx, name, ssh.Options{UnlessFresh: true})
		if err == nil {
			defer client.Close()
			return p.fleet.CheckRelease(name, client.Hello)
		}
		if !errors.Is(err, ssh.ErrFresh) {
			p.fleet.Progress.Warn(fmt.Sprintf("%s: there is no telling whether it already holds the secrets that nodes share: %v", name, err))
		}
		return nil
	})
}

// warn says what the user should know of a sound plan.
func (p *planner) warn(ctx context.Context) error {
	p.warnOfWiring(p.plan.draft.rendering)
	p.noteTags()
	p.noteEscrows()
	p.noteMoves()
	p.plan.Deleted = p.findDeleted()
	p.plan.Behind = p.findBehind(p.plan)
	if len(p.plan.Behind) > 0 {
		p.fleet.Progress.Warn(fmt.Sprintf("this leaves other nodes behind the project; apply %s too", text.Some(p.plan.Behind)))
	}
	if p.rollback != nil {
		p.warnOfMigratedData()
		p.warnOfReturningImages(ctx)
		return ctx.Err()
	}
	return p.fleet.Gate.WarnOfSuperseded(ctx, p.fleet.Project, p.targets(), p.plan.Images)
}
