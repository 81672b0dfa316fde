package rollout

import (
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

// Plan is what an apply would do. Nothing changes it once it is made, so what the user agreed
// to is what runs.
type Plan struct {
	Images []gate.Result
	// Nodes has every target, in order of their names.
	Nodes    []NodePlan
	Bindings []render.Change
	// Minted names the new secrets, and Issued the new certificates.
	Minted []string
	Issued []string
	Admins secret.AdminChanges
	// Behind are the other nodes that this leaves needing an apply.
	Behind []spec.Name
	// Abandoned are the modules whose data the user gives up.
	Abandoned []spec.Instance
	// Moves carry data to other nodes, before the first wave.
	Moves []DataMove
	// Deleted are the nodes that have left the project, and still have modules.
	Deleted []project.DeletedNode
	// Restores is the number of the release that a rollback returns to, and Undoes are those of the change that it undoes.
	Restores int
	Undoes   []int
	// Order has the modules whose copies change in turns.
	Order []Sequence
	// Once are the `once` steps that run. A rollback has none.
	Once []OnceRun
	// Backups are the modules that are backed up before those, and Upgrades those whose data may be rebuilt for a new image.
	Backups  []spec.Instance
	Upgrades []spec.Instance

	draft draft
	tags  state.Tags
	// running counts the targets on which each module has something running.
	running map[copies]int
	// hasChange means that some step is more than upkeep.
	hasChange bool
	// fromStore are the images that a rollback sends again, because a node has lost them.
	fromStore []gate.Result
	// lastWave is what the nodes get once all that is leaving has stopped, or nil if that changes nothing.
	lastWave *rendering
}

// NodePlan is one node's part of a Plan.
type NodePlan struct {
	Name spec.Name
	// Steps is nil if the node was never inspected.
	Steps []plan.Step
	Notes []string
	// Volumes says what the steps do with the node's data.
	Volumes []volume.Change
	// Err is why the node can't be planned.
	Err error
	// Previous is the release that the node has.
	Previous resource.Release

	// unsettled means that the node needs a release even with no step: to end one that is
	// unfinished, or to catch up with the state, as after it was restored from a backup.
	unsettled bool
	// engineOnly means that the steps only revive the node's engine.
	engineOnly bool
	// keepsStopped means that the node has a release that failed and wasn't reverted, so a fault may be that release's doing.
	keepsStopped bool
	// blockedRepairs says what the node lacks for steps that are only upkeep.
	blockedRepairs error
	// running are the modules with a container or service that is up.
	running []string
	// observed is how the node differed from each resource.
	observed map[resource.Key]plan.Observation
	// failing is known only of the modules where it matters.
	failing failures
	// lost are the declaration's images and large files that the node doesn't have whole.
	lost []digest.Digest
	// lostRules says that the engine's own firewall rules are gone.
	lostRules string
}

// Changes returns how many steps there are, and on how many nodes.
func (p Plan) Changes() (steps, nodes int) {
	for _, n := range p.Nodes {
		if len(n.Steps) > 0 {
			steps += len(n.Steps)
			nodes++
		}
	}
	return steps, nodes
}

// Idle reports whether an apply would change nothing that a user must agree to.
func (p Plan) Idle() bool {
	steps, _ := p.Changes()
	return steps == 0 && !p.Admins.Any()
}

func (n NodePlan) takesPart() bool { return len(n.Steps) > 0 || n.unsettled }

// mainSteps returns those before the last wave.
func (n NodePlan) mainSteps() []plan.Step {
	return filter(n.Steps, func(step plan.Step) bool { return !step.Last })
}

func (n NodePlan) hasLastSteps() bool { return len(n.Steps) > 0 && n.Steps[len(n.Steps)-1].Last }
