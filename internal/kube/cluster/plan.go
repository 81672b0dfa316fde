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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// Changes are to all but the two parts.
	Changes []string `json:"changes"`
	Backup  string   `json:"backup,omitempty"`
	Written bool     `json:"written"`
	// UnderWay means that some node has yet to reach the target.
	UnderWay bool `json:"under_way"`

	aim      UpgradeTarget
	request  upgrade.Request
	edits    []Edit
	addsSANs bool
	// pins are the lock's components, if those change.
	pins  map[string]digest.Digest
	retry string
}

// Idle reports whether there is nothing to write.
func (u *Upgrade) Idle() bool { return !u.Writes() && len(u.Changes) == 0 }

// Refusal returns an error that names each part that is refused, or nil.
func (u *Upgrade) Refusal() error {
	var errs []error
	for i, part := range []upgrade.TargetDecision{u.Kubernetes, u.Image} {
		if part.Outcome != upgrade.Refused {
			continue
		}
		err := fault.Refused.Errorf("%s %s is refused, and wasn't written: %s", []string{"Kubernetes", "the node image"}[i], part.To, part.Reason)
		if len(part.Steps) > 0 {
			err = fault.WithHint(err, "go one minor at a time: "+strings.Join(part.Steps, ", then "))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// PlanUpgrade judges both parts, and looks up what those need that pass. It writes nothing.
func (c *Cluster) PlanUpgrade(ctx context.Context, aim UpgradeTarget) (*Upgrade, error) {
	p, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	u := &Upgrade{Context: c.Context, Changes: []string{}, aim: aim, request: upgrade.Request{Kubernetes: aim.Kubernetes, Image: aim.Image.Version, Force: aim.Force}}
	if u.Decision = upgrade.Decide(p.Cluster, u.request); u.Kubernetes.Outcome == upgrade.Proceed {
		if err := u.findComponents(ctx); fault.KindOf(err) != fault.Failed {
			return nil, err
		} else if err != nil {
			u.Components, u.request.NoComponents = nil, "its components can't be found: "+err.Error()
		}
	}
	if u.Image.Outcome == upgrade.Proceed {
		if err := u.findImage(ctx); err != nil {
			u.request.NoImage = "it can't be found: " + err.Error()
		} else if u.Reference == p.Target.Image && u.Image.From != u.Image.To {
			u.request.NoImage = "its reference is that of " + u.Image.From + ", so no node would be switched; name it by its digest"
		}
	}
	u.Decision, u.UnderWay = upgrade.Decide(p.Cluster, u.request), len(p.UnderWay()) > 0
	if u.refuseRestating(p.Target); ctx.Err() != nil || u.OnlyRefuses() {
		return u, ctx.Err()
	} else if p.noCRD && u.Writes() {
		return nil, fault.WithHint(errors.New("the cluster has no NodeVersion resource"), "install the operator's chart with upgrades.enabled=true")
	}
	if err := errors.Join(u.planPace(p), c.planEdits(ctx, u)); err != nil || !u.Writes() {
		return u, err
	}
	return u, c.warnOfHolds(ctx, p)
}

// refuseRestating keeps a corrected value from being dropped as "the same version".
func (u *Upgrade) refuseRestating(stored upgrade.Target) {
	const reason = "that is the target already, but with other %s; pass --force to replace that"
	if name, _ := upgrade.EncodeComponents(u.aim.Kubernetes, u.aim.Components.Plain()); u.Kubernetes.Outcome == upgrade.Current && u.UnderWay &&
		len(u.aim.Components) > 0 && stored.Components != "" && name != stored.Components {
		u.Kubernetes.Outcome, u.Kubernetes.Reason = upgrade.Refused, fmt.Sprintf(reason, "components")
	}
	if given := u.aim.Image; u.Image.Outcome == upgrade.Current && stored.Image != "" &&
		(cmp.Or(given.Reference, stored.Image) != stored.Image || u.UnderWay && !slices.Equal(takingArguments(given.Command), stored.ImageCommand)) {
		u.Image.Outcome, u.Image.Reason = upgrade.Refused, fmt.Sprintf(reason, "values for its reference or command")
	}
}

func (u *Upgrade) planPace(p present) error {
	if before := cmp.Or(p.Target.Budget, 1); u.aim.Budget != 0 && u.aim.Budget != before && (p.stored != nil || u.Writes()) {
		u.Changes = append(u.Changes, fmt.Sprintf("~ budget %d -> %d", before, u.aim.Budget))
	}
	if !u.aim.Retry {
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
	u.retry, u.Changes = rand.Text(), append(u.Changes, "~ try "+text.Some(failed)+" again")
	return nil
}

// planEdits leaves the measurements alone if the image that they may be of is refused.
func (c *Cluster) planEdits(ctx context.Context, u *Upgrade) error {
	if u.Kubernetes.Outcome == upgrade.Proceed {
		if _, err := c.Kubeadm(ctx); err != nil {
			return fault.WithHint(err, "Outfit upgrades Kubernetes only in clusters that kubeadm made")
		}
	}
	if len(u.aim.SANs) > 0 {
		changes, err := c.planEdit(ctx, u, AddSANs(u.aim.SANs))
		if err != nil {
			return err
		}
		u.addsSANs = changes
	}
	if u.aim.Attestation != "" && u.Image.Outcome != upgrade.Refused {
		config, err := u.aim.Project.ReadAttestation(u.aim.Attestation)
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

// warnOfHolds says now what the operator would only say once it has fetched everything.
func (c *Cluster) warnOfHolds(ctx context.Context, p present) error {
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
	var bare []string
	err = kube.Each(ctx, c.Client, "/api/v1/pods", func(pod corev1.Pod) error {
		if pod.ManagedFields, pod.Spec = nil, (corev1.PodSpec{NodeName: pod.Spec.NodeName, Tolerations: pod.Spec.Tolerations}); leaves(&pod) && metav1.GetControllerOf(&pod) == nil {
			bare = append(bare, pod.Namespace+"/"+pod.Name)
		}
		pods = append(pods, pod)
		return nil
	})
	if never := kube.NeverDrained(budgets, pods, p.nodes, leaves); never != "" {
		c.Progress.Warn("no node will be cordoned while " + never)
	}
	if len(bare) > 0 {
		c.Progress.Warn("these pods have no controller, and won't come back after the drain: " + text.Some(bare))
	}
	return err
}
