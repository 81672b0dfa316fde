package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// Write judges the upgrade again at every read, so that a part that is refused meanwhile isn't written. The
// NodeVersion comes first, so that such a refusal leaves the rest unchanged too.
func (c *Cluster) Write(ctx context.Context, u *Upgrade) error {
	var written *api.NodeVersion
	var created string
	agreed := u.Decision
	err := kube.UntilNoConflict(ctx, func() error {
		p, err := c.read(ctx)
		if err != nil {
			return err
		}
		c.decideAgain(u, p, agreed)
		written = u.nodeVersion(p)
		if written == nil {
			return nil
		}
		if u.Kubernetes.Outcome == upgrade.Proceed {
			if err := c.storeComponents(ctx, u, &created); err != nil {
				return err
			}
		}
		if p.stored == nil {
			return kube.Create(ctx, c.Client, nodeVersions, written)
		}
		return kube.Patch(ctx, c.Client, nodeVersion, p.stored, written)
	})
	p, readErr := c.read(ctx)
	if readErr == nil && created != "" && p.Target.Components != created {
		readErr = c.Delete(ctx, configMaps+"/"+created)
	}
	if err = cmp.Or(err, readErr); err != nil || u.OnlyRefuses() {
		return err
	}
	u.Written = true
	u.UnderWay = len(p.UnderWay()) > 0
	if written != nil && u.nodeVersion(p) != nil {
		return errors.New("the NodeVersion was written, but doesn't read back so; a webhook or another program changes it, or its CRD is older than this Outfit")
	}
	for _, e := range u.edits {
		if err := c.Apply(ctx, e); err != nil {
			return err
		}
	}
	return u.pin()
}

// decideAgain updates the decision on each part that the agreed plan let go ahead. No other part can
// come to go ahead.
func (c *Cluster) decideAgain(u *Upgrade, p snapshot, agreed upgrade.Decision) {
	now := upgrade.Decide(p.Cluster, u.request)
	if agreed.Kubernetes.Outcome == upgrade.Proceed {
		c.warnOfNewOverrides(u.Kubernetes, now.Kubernetes)
		u.Kubernetes = now.Kubernetes
	}
	if agreed.Image.Outcome == upgrade.Proceed {
		c.warnOfNewOverrides(u.Image, now.Image)
		u.Image = now.Image
	}
}

func (c *Cluster) warnOfNewOverrides(before, now upgrade.TargetDecision) {
	for _, override := range now.Overrides {
		if !slices.Contains(before.Overrides, override) {
			c.Progress.Warn("the cluster has changed meanwhile, and --force also overrides that " + override)
		}
	}
}

// nodeVersion returns the NodeVersion as it should be, or nil if it needs no write.
func (u *Upgrade) nodeVersion(p snapshot) *api.NodeVersion {
	wanted := p.stored.DeepCopy()
	if u.OnlyRefuses() || wanted == nil && !u.Writes() {
		return nil
	}
	if wanted == nil {
		wanted = &api.NodeVersion{
			TypeMeta:   metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: "NodeVersion"},
			ObjectMeta: metav1.ObjectMeta{Name: api.NodeVersionName},
			Spec:       api.NodeVersionSpec{KubernetesClusterVersion: upgrade.Text(p.ControlPlane), ImageVersion: p.ImageVersion().String()},
		}
	}
	spec := &wanted.Spec
	spec.Budget = cmp.Or(u.target.Budget, spec.Budget)
	if u.Kubernetes.Outcome == upgrade.Proceed {
		spec.KubernetesClusterVersion = u.Kubernetes.To
		spec.ForcedFrom = u.Kubernetes.ForcedFrom
		spec.KubernetesComponentsReference, _ = upgrade.EncodeComponents(u.target.Kubernetes, u.Components)
	}
	if u.Image.Outcome == upgrade.Proceed {
		spec.Image = u.Reference
		spec.ImageVersion = u.Image.To
		spec.ImageCommand = withReferenceArgument(u.target.Image.Command)
	}
	if u.retry != "" {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, api.RetryAnnotation, u.retry)
	}
	if equality.Semantic.DeepEqual(wanted, p.stored) {
		return nil
	}
	return wanted
}

// withReferenceArgument makes an `sh -c` command take the image's reference as an argument, so that the
// shell never parses it.
func withReferenceArgument(command []string) []string {
	if len(command) == 3 && command[0] == "sh" && command[1] == "-c" {
		return []string{"sh", "-c", strings.TrimSpace(command[2]) + ` "$@"`, "outfit"}
	}
	return command
}

// storeComponents creates the components' ConfigMap and sets created to its name, or else verifies the one
// that exists.
func (c *Cluster) storeComponents(ctx context.Context, u *Upgrade, created *string) error {
	name, data := upgrade.EncodeComponents(u.target.Kubernetes, u.Components)
	stored, err := c.configMap(ctx, name)
	if errors.Is(err, errMissing) {
		stored.Data = data
		stored.Immutable = new(true)
		if err = kube.Create[corev1.ConfigMap](ctx, c.Client, configMaps, stored); err == nil {
			*created = name
			stored, err = c.configMap(ctx, name)
		}
	}
	if err == nil && (!maps.Equal(stored.Data, data) || stored.Immutable == nil || !*stored.Immutable) {
		return fmt.Errorf("the ConfigMap kube-system/%s isn't immutable with the content that it is named for; find out who made it, and delete it", name)
	}
	return err
}

func (u *Upgrade) pin() error {
	if u.pins == nil || u.Kubernetes.Outcome != upgrade.Proceed {
		return nil
	}
	locked, err := u.target.Project.ReadLock()
	if err != nil {
		return err
	}
	locked.Components = u.pins
	return u.target.Project.WriteLock(locked)
}
