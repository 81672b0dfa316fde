package upgrade

import (
	"cmp"
	"slices"
	"time"
)

// World is a cluster, and what the rollout has seen of its own work.
type World struct {
	Cluster
	Now                       time.Time
	DrainTimeout, StepTimeout time.Duration
	// Jobs are those that exist, by name.
	Jobs map[string]Job
	// Staying says, for each node that is being drained, which pods are still there. "" means none.
	Staying map[string]string
	// Unusable says why no Job can be made, and Obstacle why a drain could never end.
	Unusable, Obstacle string
}

// Job is the state of a node's Job.
type Job struct {
	Ended   bool
	Failure string
	// Hindrance says why it can't begin.
	Hindrance string
}

// Launch is a Job to create.
type Launch struct {
	Node string
	Step Step
}

// Moves are what comes next. Nodes are written first, and nothing else is done for one whose write fails.
type Moves struct {
	// Changed are nodes as they should be.
	Changed []Node
	Launch  []Launch
	// Clean are the Jobs that no node refers to.
	Clean []string
	// Cordons means that a node is taken out of service, which only a current World can justify.
	Cordons bool
	Report  Report
}

// Report is the NodeVersion's status.
type Report struct {
	UpToDate, Outdated, Upgrading, Failed []string
	// Kubernetes means that some node has yet to reach that version.
	Kubernetes bool
	Hold       Hold
	Message    string
}

// Hold is why no further node is started until someone acts.
type Hold string

// The holds.
const (
	NodeFailed Hold = "NodeFailed"
	Paused     Hold = "Paused"
	Blocked    Hold = "Blocked"
)

type rollout struct {
	World
	Moves
	id string
	// next has every node as it should be.
	next []Node
	// awaited is what holds things up and may end by itself.
	awaited string
}

// Next moves each node on as far as it can go, and starts those whose turn it is.
func Next(w World) Moves {
	r := &rollout{World: w, id: w.Target.ID(), next: slices.Clone(w.Nodes)}
	for i := range r.next {
		r.advance(&r.next[i])
	}
	r.findHold()
	if r.Report.Hold == "" {
		allChecked := r.startChecks()
		if allChecked {
			r.startDrains()
		}
	}
	referred := map[string]bool{}
	for i, n := range r.next {
		referred[n.Mark.Job] = true
		referred[w.Nodes[i].Mark.Job] = true
		if n != w.Nodes[i] {
			r.Changed = append(r.Changed, n)
		}
		if _, exists := w.Jobs[n.Mark.Job]; !exists && (n.Mark.Phase == Checking || n.Mark.Phase == Upgrading) && w.Unusable == "" {
			r.Launch = append(r.Launch, Launch{n.Name, r.stepOf(n)})
		}
	}
	for name := range w.Jobs {
		if !referred[name] {
			r.Clean = append(r.Clean, name)
		}
	}
	slices.Sort(r.Clean)
	r.report()
	return r.Moves
}

// stepOf leaves out what all nodes' steps share.
func (r *rollout) stepOf(n Node) Step {
	step := Step{Job: n.Mark.Job, Check: n.Mark.Phase == Checking, Kubernetes: n.Mark.Kubernetes, Image: n.Mark.Image}
	if step.Image != "" {
		step.ImageCommand = r.Target.ImageCommand
	}
	step.First = n.ControlPlane && step.Kubernetes != "" && !slices.ContainsFunc(r.next, func(other Node) bool {
		return other.ControlPlane && other.Name != n.Name && !r.Target.NeedsKubernetes(other) &&
			Compare(cmp.Or(other.Server, r.ControlPlane), r.Target.Kubernetes) == 0
	})
	return step
}
