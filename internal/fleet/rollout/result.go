package rollout

import (
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
)

// Result is what an apply did.
type Result struct {
	// Images are the verdicts that were reached just before the nodes were changed.
	Images []gate.Result
	// Nodes is in the order of the plan's.
	Nodes []NodeResult
	// Release is nil if no node took part in one.
	Release *state.Release
	// Once are the plan's, with their outcomes.
	Once []OnceRun
}

// Changes returns how many steps there were, and on how many nodes.
func (r Result) Changes() (steps, nodes int) {
	var asRun Plan
	for _, n := range r.Nodes {
		asRun.Nodes = append(asRun.Nodes, n.NodePlan)
	}
	return asRun.Changes()
}

// NodeResult is what an apply did to one node.
type NodeResult struct {
	// NodePlan has the last wave's steps as they turned out, and in Err what went wrong.
	NodePlan
	Outcome Outcome
	// Done counts the steps that finished, and FailedAt is the one that didn't, if any.
	Done     int
	FailedAt *plan.Step
	// LeftOut counts the steps that were passed over because of faults.
	LeftOut int
	// Faults are the resources that fail though the release didn't change them, and Held what was left out because of any node's.
	Faults []string
	Held   []Hold
	// Reverted is what the node took back.
	Reverted *resource.Reversion
	// PassedOver are the failures of the commands that a rollback went on past.
	PassedOver []string
	// HasTimer means that the node reverts by itself a release that it hasn't confirmed.
	HasTimer bool
}

// Outcome is what became of a node.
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

// phase is where a node is in an apply.
//
//	waiting ─▶ changing ─▶ applied
//	              │           │
//	              ├─▶ reverting ─▶ reverted
//	              ▼       ▼
//	           stopped or cutOff
type phase int

const (
	// idle takes no part in the release.
	idle phase = iota
	// waiting takes part, and none of its resources has changed yet.
	waiting
	// spared had steps only in the last wave, and by then needed none.
	spared
	// changing may have begun the release. So may a node in any later phase.
	changing
	applied
	// reverting is to go back, and may have done so for its first waves.
	reverting
	reverted
	stopped
	cutOff
)

func (p phase) touched() bool { return p >= changing }

func (p phase) outcome() Outcome {
	switch p {
	case idle:
		return Unchanged
	case waiting:
		return Skipped
	case spared, applied:
		return Applied
	case changing, stopped:
		return Stopped
	case reverted:
		return Reverted
	default:
		return CutOff
	}
}
