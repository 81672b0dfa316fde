package upgrade

import (
	"cmp"
	"fmt"

	"github.com/outfit/outfit/internal/base/version"
)

func (r *rollout) enter(n *Node, phase Phase) {
	m := Mark{Phase: phase, Since: r.Now, Target: r.id, Cordoned: n.Mark.Cordoned}
	if phase == Checking || phase == Upgrading {
		m.Job = jobName(n.Name, m)
		if r.Target.NeedsKubernetes(*n) {
			m.Kubernetes = Text(r.Target.Kubernetes)
		}
		if r.Target.NeedsImage(*n) {
			m.Image = r.Target.Image
			m.ImageVersion = r.Target.ImageVersion
		}
	}
	n.Mark = m
}

// fail keeps the node's Job, for its log.
func (r *rollout) fail(n *Node, reason string) {
	n.Mark.Phase = Failed
	n.Mark.Since = r.Now
	n.Mark.Reason = reason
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
			n.Image = n.Mark.Image
			n.ImageVersion = n.Mark.ImageVersion
		}
		n.Mark.Phase = Returning
		n.Mark.Since = r.Now
		n.Mark.Job = ""
	case late && job.Hindrance != "":
		r.fail(n, fmt.Sprintf("after %s %s", r.StepTimeout, job.Hindrance))
	case late:
		r.fail(n, fmt.Sprintf("its Job didn't end within %s", r.StepTimeout))
	}
}

func (r *rollout) awaitDrain(n *Node) {
	switch staying, looked := r.Staying[n.Name]; {
	case !n.Cordoned:
		n.Cordoned = true
		n.Mark.Cordoned = true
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
		r.fail(n, fmt.Sprintf("its new image has the kubelet %s, which doesn't go with a control plane at %s",
			Text(n.Kubelet), Text(server)))
	case arrived && n.Ready && n.Ailing == "" && !n.serverIsBehind(wanted):
		n.Cordoned = n.Cordoned && !n.Mark.Cordoned
		n.Mark = Mark{}
	case late && arrived && n.serverIsBehind(wanted):
		r.fail(n, "its API server is still "+Text(n.Server))
	case late && arrived:
		r.fail(n, fmt.Sprintf("%s wasn't Ready within %s", cmp.Or(n.Ailing, "it"), r.StepTimeout))
	case late:
		r.fail(n, fmt.Sprintf("after %s its kubelet is still %s; check that its service runs the one that was installed",
			r.StepTimeout, Text(n.Kubelet)))
	}
}
