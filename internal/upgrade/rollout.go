package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/version"
	"github.com/outfit/outfit/internal/words"
)

// parallelChecks is how many nodes download at once.
const parallelChecks = 10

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

// Job is a node's.
type Job struct {
	Ended   bool
	Failure string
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
	if r.findHold(); r.Report.Hold == "" && r.startChecks() {
		r.startDrains()
	}
	referred := map[string]bool{}
	for i, n := range r.next {
		if referred[n.Mark.Job], referred[w.Nodes[i].Mark.Job] = true, true; n != w.Nodes[i] {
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

func (r *rollout) enter(n *Node, phase Phase) {
	m := Mark{Phase: phase, Since: r.Now, Target: r.id, Cordoned: n.Mark.Cordoned}
	if phase == Checking || phase == Upgrading {
		m.Job = jobName(n.Name, m)
		if r.Target.NeedsKubernetes(*n) {
			m.Kubernetes = Text(r.Target.Kubernetes)
		}
		if r.Target.NeedsImage(*n) {
			m.Image, m.ImageVersion = r.Target.Image, r.Target.ImageVersion
		}
	}
	n.Mark = m
}

// fail keeps the node's Job, for its log.
func (r *rollout) fail(n *Node, reason string) {
	n.Mark.Phase, n.Mark.Since, n.Mark.Reason = Failed, r.Now, reason
}

func (r *rollout) advance(n *Node) {
	// Once someone has lifted Outfit's cordon, a later one is theirs.
	n.Mark.Cordoned = n.Mark.Cordoned && n.Cordoned
	job, exists := r.Jobs[n.Mark.Job]
	late := r.Now.Sub(n.Mark.Since) > r.StepTimeout
	switch phase := n.Mark.Phase; {
	// A step that runs is seen to its end, whatever has become of the target.
	case phase == Upgrading && (exists || n.Mark.Target == r.id), phase == Checking && n.Mark.Target == r.id:
		r.awaitJob(n, job, late)
	case phase == Returning:
		r.awaitReturn(n, late)
	case phase == Failed && n.Mark.Target == r.id:
	case phase == "":
	case !r.Target.Needs(*n) && (n.Mark.Cordoned || phase == Failed):
		r.enter(n, Returning)
	case !r.Target.Needs(*n):
		n.Mark = Mark{}
	case n.Mark.Target != r.id:
		r.enter(n, Checking)
	case phase == Draining:
		r.awaitDrain(n)
	}
}

func (r *rollout) awaitJob(n *Node, job Job, late bool) {
	switch {
	case job.Ended && job.Failure != "":
		r.fail(n, job.Failure)
	case job.Ended && n.Mark.Phase == Checking:
		r.enter(n, Checked)
	case job.Ended:
		if n.Mark.Image != "" {
			n.Image, n.ImageVersion = n.Mark.Image, n.Mark.ImageVersion
		}
		n.Mark.Phase, n.Mark.Since, n.Mark.Job = Returning, r.Now, ""
	case late:
		r.fail(n, fmt.Sprintf("its Job didn't end within %s", r.StepTimeout))
	}
}

func (r *rollout) awaitDrain(n *Node) {
	switch staying, looked := r.Staying[n.Name]; {
	case !n.Cordoned:
		n.Cordoned, n.Mark.Cordoned = true, true
	case looked && staying == "":
		r.enter(n, Upgrading)
	case looked && r.Now.Sub(n.Mark.Since) > r.DrainTimeout:
		r.fail(n, fmt.Sprintf("it wasn't drained within %s: %s", r.DrainTimeout, staying))
	}
}

func (r *rollout) awaitReturn(n *Node, late bool) {
	wanted, err := version.Parse(n.Mark.Kubernetes)
	server := r.newestServer()
	switch arrived := err != nil || Compare(n.Kubelet, wanted) == 0; {
	case err != nil && n.Mark.Image != "" && (n.Kubelet.Minor() > server.Minor() || n.Kubelet.Minor()+maxSkew < server.Minor()):
		r.fail(n, fmt.Sprintf("its new image has the kubelet %s, which doesn't go with a control plane at %s", Text(n.Kubelet), Text(server)))
	case arrived && n.Ready && n.Ailing == "" && !n.serverIsBehind(wanted):
		n.Cordoned, n.Mark = n.Cordoned && !n.Mark.Cordoned, Mark{}
	case late && arrived && n.serverIsBehind(wanted):
		r.fail(n, "its API server is still "+Text(n.Server))
	case late && arrived:
		r.fail(n, fmt.Sprintf("%s wasn't Ready within %s", cmp.Or(n.Ailing, "it"), r.StepTimeout))
	case late:
		r.fail(n, fmt.Sprintf("after %s its kubelet is still %s; check that its service runs the one that was installed", r.StepTimeout, Text(n.Kubelet)))
	}
}

func (r *rollout) where(holds func(Node) bool) (nodes []*Node) {
	for i := range r.next {
		if holds(r.next[i]) {
			nodes = append(nodes, &r.next[i])
		}
	}
	return nodes
}

func namesOf(nodes []*Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

// findHold applies the version rule again, since a NodeVersion can be written by hand.
func (r *rollout) findHold() {
	hold := func(why Hold, message string) { r.Report.Hold, r.Report.Message = why, message }
	failed := r.where(func(n Node) bool { return n.Mark.Phase == Failed })
	waiting := r.where(func(n Node) bool { return r.Target.Needs(n) && !n.Mark.IsOut() })
	var objections []string
	switch to, newest := r.Target.Kubernetes, r.newestServer(); {
	case Compare(newest, to) > 0 && Compare(newest, r.Target.ForcedFrom) > 0 && len(r.where(func(n Node) bool { return n.ControlPlane && r.Target.NeedsKubernetes(n) })) > 0:
		objections = []string{fmt.Sprintf("the control plane is at %s, and kubeadm would take it back to %s", Text(newest), Text(to))}
	case r.Target.ForcedFrom.IsZero() && len(r.where(r.Target.NeedsKubernetes)) > 0 && Compare(to, r.ControlPlane) > 0:
		objections, _ = versionRule(r.ControlPlane, to)
	}
	switch {
	case len(failed) > 0:
		hold(NodeFailed, fmt.Sprintf("the node %s failed: %s", failed[0].Name, failed[0].Mark.Reason))
	case r.Unusable != "" && len(r.where(r.Target.Needs)) > 0:
		hold(Blocked, r.Unusable)
	case len(waiting) == 0:
	case r.Target.Paused:
		hold(Paused, "the rollout is paused")
	case len(objections) > 0:
		hold(Blocked, objections[0])
	}
}

// startChecks reports whether every node that needs anything has shown that it can get it.
func (r *rollout) startChecks() (allChecked bool) {
	checking := len(r.where(func(n Node) bool { return n.Mark.Phase == Checking }))
	var down []string
	for _, n := range r.where(func(n Node) bool { return n.Mark.Phase == "" && r.Target.Needs(n) }) {
		if !n.Ready {
			down = append(down, n.Name)
		} else if checking++; checking <= parallelChecks {
			r.enter(n, Checking)
		}
	}
	if len(down) > 0 && checking == 0 && len(r.where(func(n Node) bool { return n.Mark.IsOut() })) == 0 {
		r.Report.Hold, r.Report.Message = Blocked, fmt.Sprintf("no further node is started until %s is Ready, or is deleted", words.Some(down))
	}
	return checking+len(down) == 0
}

func (r *rollout) startDrains() {
	out := r.where(func(n Node) bool { return n.Mark.IsOut() })
	due := r.where(func(n Node) bool { return n.Mark.Phase == Checked })
	// Those that a failure left cordoned go before their like.
	slices.SortStableFunc(due, func(a, b *Node) int {
		return cmp.Or(first(a.ControlPlane, b.ControlPlane), first(a.Mark.Cordoned, b.Mark.Cordoned))
	})
	room := max(r.Target.Budget, 1) - len(out)
	if len(due) > 0 && due[0].ControlPlane || slices.ContainsFunc(out, func(n *Node) bool { return n.ControlPlane }) {
		room = 1 - len(out)
	}
	for _, n := range due[:min(max(room, 0), len(due))] {
		down := r.where(func(other Node) bool {
			return other.ControlPlane && (!other.Ready || other.Ailing != "") && other.Name != n.Name
		})
		switch {
		case r.Obstacle != "":
			r.Report.Hold, r.Report.Message = Blocked, r.Obstacle
		case n.ControlPlane && len(down) > 0:
			r.awaited = fmt.Sprintf("%s waits for %s to be Ready, with every control-plane pod", n.Name, words.Some(namesOf(down)))
		case !n.ControlPlane && r.Target.NeedsKubernetes(*n) && Compare(r.ControlPlane, r.Target.Kubernetes) < 0:
			r.awaited = fmt.Sprintf("no kubelet goes ahead of the control plane, which is at %s", Text(r.ControlPlane))
		default:
			r.enter(n, Draining)
			n.Mark.Cordoned, n.Cordoned, r.Cordons = n.Mark.Cordoned || !n.Cordoned, true, true
		}
	}
}

func first(a, b bool) int {
	if a == b {
		return 0
	}
	return map[bool]int{true: -1, false: 1}[a]
}

// stepOf leaves out what all nodes' steps share.
func (r *rollout) stepOf(n Node) Step {
	step := Step{Job: n.Mark.Job, Check: n.Mark.Phase == Checking, Kubernetes: n.Mark.Kubernetes, Image: n.Mark.Image}
	if step.Image != "" {
		step.ImageCommand = r.Target.ImageCommand
	}
	step.First = n.ControlPlane && step.Kubernetes != "" && !slices.ContainsFunc(r.next, func(other Node) bool {
		return other.ControlPlane && other.Name != n.Name && !r.Target.NeedsKubernetes(other) && Compare(cmp.Or(other.Server, r.ControlPlane), r.Target.Kubernetes) == 0
	})
	return step
}
