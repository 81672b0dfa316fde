package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// Upgrade is a plan, and then what came of it.
type Upgrade struct {
	Context string `json:"context"`
	upgrade.Decision
	Components []upgrade.Component `json:"components,omitempty"`
	Reference  string              `json:"reference,omitempty"`
	// Changes are those to anything but the Kubernetes version and the node image.
	Changes []string `json:"changes"`
	Backup  string   `json:"backup,omitempty"`
	Written bool     `json:"written"`
	// UnderWay means that some node has yet to reach the target.
	UnderWay bool `json:"under_way"`

	target   UpgradeTarget
	request  upgrade.Request
	edits    []Edit
	addsSANs bool
	// pins are the lock's components, if those change.
	pins  map[string]digest.Digest
	retry string
}

// Idle reports whether there is nothing to write.
func (u *Upgrade) Idle() bool { return !u.Writes() && len(u.Changes) == 0 }

// Refusal returns an error that names each refused part, or nil.
func (u *Upgrade) Refusal() error {
	return errors.Join(refusal("Kubernetes", u.Kubernetes), refusal("the node image", u.Image))
}

func refusal(name string, d upgrade.TargetDecision) error {
	if d.Outcome != upgrade.Refused {
		return nil
	}
	err := fault.Refused.Errorf("%s %s is refused, and wasn't written: %s", name, d.To, d.Reason)
	if len(d.Steps) > 0 {
		return fault.WithHint(err, "go one minor at a time: "+strings.Join(d.Steps, ", then "))
	}
	return err
}

// PlanUpgrade decides on Kubernetes and on the node image, and looks up what each needs if it goes ahead.
// It writes nothing.
func (c *Cluster) PlanUpgrade(ctx context.Context, target UpgradeTarget) (*Upgrade, error) {
	p, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	u := &Upgrade{
		Context: c.Context,
		Changes: []string{},
		target:  target,
		request: upgrade.Request{Kubernetes: target.Kubernetes, Image: target.Image.Version, Force: target.Force},
	}
	u.Decision = upgrade.Decide(p.Cluster, u.request)
	if u.Kubernetes.Outcome == upgrade.Proceed {
		err := u.findComponents(ctx)
		if fault.KindOf(err) != fault.Failed {
			return nil, err
		}
		if err != nil {
			u.Components = nil
			u.request.NoComponents = "its components can't be found: " + err.Error()
		}
	}
	if u.Image.Outcome == upgrade.Proceed {
		if err := u.findImage(ctx); err != nil {
			u.request.NoImage = "it can't be found: " + err.Error()
		} else if u.Reference == p.Target.Image && u.Image.From != u.Image.To {
			u.request.NoImage = "its reference is that of " + u.Image.From + ", so no node would be switched; name it by its digest"
		}
	}
	u.Decision = upgrade.Decide(p.Cluster, u.request)
	u.UnderWay = len(p.UnderWay()) > 0
	u.refuseChangedTarget(p.Target)
	if ctx.Err() != nil || u.OnlyRefuses() {
		return u, ctx.Err()
	}
	if p.noCRD && u.Writes() {
		return nil, fault.WithHint(errors.New("the cluster has no NodeVersion resource"), "install the operator's chart with upgrades.enabled=true")
	}
	if err := errors.Join(u.planBudgetAndRetry(p), c.planEdits(ctx, u)); err != nil || !u.Writes() {
		return u, err
	}
	return u, c.warnOfBlockers(ctx, p)
}

// refuseChangedTarget keeps a corrected value from being dropped as "the same version".
func (u *Upgrade) refuseChangedTarget(stored upgrade.Target) {
	const reason = "that is the target already, but with other %s; pass --force to replace that"
	name, _ := upgrade.EncodeComponents(u.target.Kubernetes, u.target.Components.Plain())
	otherComponents := len(u.target.Components) > 0 && stored.Components != "" && name != stored.Components
	if u.Kubernetes.Outcome == upgrade.Current && u.UnderWay && otherComponents {
		u.Kubernetes.Outcome = upgrade.Refused
		u.Kubernetes.Reason = fmt.Sprintf(reason, "components")
	}
	given := u.target.Image
	otherReference := given.Reference != "" && given.Reference != stored.Image
	otherCommand := u.UnderWay && !slices.Equal(withReferenceArgument(given.Command), stored.ImageCommand)
	if u.Image.Outcome == upgrade.Current && stored.Image != "" && (otherReference || otherCommand) {
		u.Image.Outcome = upgrade.Refused
		u.Image.Reason = fmt.Sprintf(reason, "values for its reference or command")
	}
}

func (u *Upgrade) planBudgetAndRetry(p snapshot) error {
	before := cmp.Or(p.Target.Budget, 1)
	if u.target.Budget != 0 && u.target.Budget != before && (p.stored != nil || u.Writes()) {
		u.Changes = append(u.Changes, fmt.Sprintf("~ budget %d -> %d", before, u.target.Budget))
	}
	if !u.target.Retry {
		if u.Kubernetes.ForcedFrom != "" { // or forcing the same again would count as spent
			u.retry = rand.Text()
		}
		return nil
	}
	var failed []string
	for _, n := range p.Nodes {
		if n.Mark.Phase == upgrade.Failed {
			failed = append(failed, n.Name)
		}
	}
	if len(failed) == 0 || p.stored == nil {
		return fault.Invalid.Errorf("no node has failed, so there is nothing to retry")
	}
	u.retry = rand.Text()
	u.Changes = append(u.Changes, "~ try "+text.Some(failed)+" again")
	return nil
}

// planEdits leaves the attestation's measurements alone if the node image is refused, since they may be for it.
func (c *Cluster) planEdits(ctx context.Context, u *Upgrade) error {
	if u.Kubernetes.Outcome == upgrade.Proceed {
		if _, err := c.Kubeadm(ctx); err != nil {
			return fault.WithHint(err, "Outfit upgrades Kubernetes only in clusters that kubeadm made")
		}
	}
	if len(u.target.SANs) > 0 {
		changes, err := c.planEdit(ctx, u, AddSANs(u.target.SANs))
		if err != nil {
			return err
		}
		u.addsSANs = changes
	}
	if u.target.Attestation != "" && u.Image.Outcome != upgrade.Refused {
		config, err := u.target.Project.ReadAttestation(u.target.Attestation)
		if err != nil {
			return err
		}
		_, err = c.planEdit(ctx, u, ApplyAttestation(config))
		return err
	}
	return nil
}

func (c *Cluster) planEdit(ctx context.Context, u *Upgrade, e Edit) (changes bool, _ error) {
	lines, err := c.Plan(ctx, e)
	u.edits = append(u.edits, e)
	u.Changes = append(u.Changes, lines...)
	return len(lines) > 0, err
}

// warnOfBlockers warns now of what would stall the rollout. The operator finds it only after every download.
func (c *Cluster) warnOfBlockers(ctx context.Context, p snapshot) error {
	for _, n := range p.Nodes {
		if !n.Ready {
			c.Progress.Warn("no node will be cordoned until " + n.Name + " is Ready, or is deleted")
		}
	}
	budgets, err := kube.List[policyv1.PodDisruptionBudget](ctx, c.Client, "/apis/policy/v1/poddisruptionbudgets")
	if err != nil {
		return err
	}
	leaves := func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && kube.IsEvicted(pod, pod.Namespace) }
	var pods []corev1.Pod
	var held, scratch []string
	err = kube.Each(ctx, c.Client, "/api/v1/pods", func(pod corev1.Pod) error {
		switch name, why := pod.Namespace+"/"+pod.Name+" on "+pod.Spec.NodeName, kube.HoldsDrain(&pod); {
		case !leaves(&pod):
		case why != "":
			held = append(held, name+": "+why)
		case kube.HasScratchData(&pod):
			scratch = append(scratch, name)
		}
		// Keep only what is read, since a cluster may have very many pods.
		pod.ManagedFields = nil
		pod.Spec = corev1.PodSpec{NodeName: pod.Spec.NodeName, Tolerations: pod.Spec.Tolerations}
		pods = append(pods, pod)
		return nil
	})
	if never := kube.NeverDrained(budgets, pods, p.nodes, leaves); never != "" {
		c.Progress.Warn("no node will be cordoned while " + never)
	}
	c.warnOfPods("the rollout will halt before it drains the node of any of these pods; "+kube.HowToRelease, held)
	c.warnOfPods("a drain deletes the emptyDir data of these pods", scratch)
	return err
}

func (c *Cluster) warnOfPods(heading string, pods []string) {
	const most = 50
	if len(pods) > most {
		pods = append(pods[:most:most], fmt.Sprintf("and %d more", len(pods)-most))
	}
	if len(pods) > 0 {
		c.Progress.Warn(heading + "\n  " + strings.Join(pods, "\n  "))
	}
}
