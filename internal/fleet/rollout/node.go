package rollout

import (
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// Node is one node's part in a rollout.
type Node struct {
	Name spec.Name `json:"name"`
	// Steps is nil if the node was never inspected.
	Steps []plan.Step `json:"steps"`
	Notes []string    `json:"notes,omitempty"`
	// Outcome and Done are set by Apply. Done counts the steps that finished.
	Outcome Outcome `json:"outcome,omitempty"`
	Done    int     `json:"done,omitempty"`
	Error   string  `json:"error,omitempty"`
	// FailedAt is the id of the step that didn't finish, and Reverted what the node took back.
	FailedAt string              `json:"failed_at,omitempty"`
	Reverted *resource.Reversion `json:"reverted,omitempty"`

	link
	rendered render.Rendered
	// setup is the one that a rollback returns it to.
	setup     string
	enrolling bool
	attested  fleet.Attested
	// applied are the resources that it had when it was planned.
	applied []plan.Applied
	// previous is the release that the plan found.
	previous resource.Release
	// lagging means that the state has a later one for it, as when it was restored from a backup.
	lagging bool
	// due are the steps that the node is given now: those before the last wave, or that wave's. Of
	// those, ran are done, and begunAt were when its connection was given the rest.
	due          []plan.Step
	ran, begunAt int
	// partial means that Steps only revive the engine.
	partial bool
	// touched means that it may have begun the release.
	touched, reverting bool
	failure            error
}

func (n *Node) takesPart() bool { return len(n.Steps) > 0 || n.needsConfirming() }

// needsConfirming is true of a node that must get a release even if it has no step, to end the one that it has.
func (n *Node) needsConfirming() bool {
	return n.previous.Unsettled() || n.previous.Stage == resource.Stopped || n.lagging
}

func (n *Node) mainSteps() []plan.Step {
	return slices.DeleteFunc(slices.Clone(n.Steps), func(step plan.Step) bool { return step.Last })
}

func (n *Node) hasLastSteps() bool { return len(n.Steps) > 0 && n.Steps[len(n.Steps)-1].Last }

// Outcome is what an apply did to a node.
type Outcome string

// The outcomes.
const (
	// Unchanged had nothing to do.
	Unchanged Outcome = "unchanged"
	Applied   Outcome = "applied"
	// Reverted was changed, and is back at its last release.
	Reverted Outcome = "reverted"
	// Stopped has some of a release that failed.
	Stopped Outcome = "stopped"
	// CutOff lost its connection, so it may have done more steps than it reported.
	CutOff Outcome = "unknown"
	// Skipped had none of its resources changed, because the apply stopped first.
	Skipped Outcome = "skipped"
)

// holds reports whether the node has been applied with the digest before.
func (n *Node) holds(id digest.Digest) bool {
	return slices.ContainsFunc(n.hello().Held, func(held resource.Image) bool { return held.Digest == id })
}

// eachNode runs work for all nodes, and returns every failure under its node's name.
func eachNode(nodes []*Node, work func(*Node) error) error {
	return inBatches(nodes, fleet.ParallelNodes, work)
}

func inBatches(nodes []*Node, batch int, work func(*Node) error) error {
	return errors.Join(parallel.Map(nodes, batch, func(n *Node) error { return n.blame(work(n)) })...)
}

func (n *Node) blame(err error) error {
	if err == nil {
		return nil
	}
	n.Error = err.Error()
	return fleet.NodeError(n.Name, err)
}
