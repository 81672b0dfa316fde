package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// patience is how often a rollout is looked at, and how long each kind of silence is borne.
type patience struct {
	look, lookAtLease time.Duration
	// handOver allows for a lease that has yet to run out, and outage for a control-plane node's reboot.
	handOver, outage time.Duration
	// silence outlasts a step's usual time-out, since an operator outside a cluster has no lease to show that it lives.
	silence time.Duration
}

type follower struct {
	*Cluster
	patience
	steps progress.Steps
	// answered is the API server's last answer, and takenUp the last time that the operator wasn't behind.
	answered, takenUp time.Time
	pulse             pulse
}

// pulse is the operator's last sign of life. It goes by versions, since the cluster's clock isn't ours.
type pulse struct {
	status, leases   string
	felt, leasesRead time.Time
	warned           bool
}

// Follow shows the rollout until every node is up to date, or something halts it.
func (c *Cluster) Follow(ctx context.Context) error {
	return c.follow(ctx, patience{look: time.Second / 2, lookAtLease: 15 * time.Second, handOver: 90 * time.Second, outage: 15 * time.Minute, silence: 35 * time.Minute})
}

func (c *Cluster) follow(ctx context.Context, p patience) error {
	f := &follower{Cluster: c, patience: p, takenUp: time.Now()}
	defer func() {
		if f.steps != nil {
			f.steps.Done()
		}
	}()
	for said := ""; ; {
		message, ended, err := f.next(ctx)
		if ended {
			return err
		}
		if ctx.Err() == nil && message != "" && message != said {
			c.Progress.Note(message)
			said = message
		}
		if err := interrupt.Sleep(ctx, p.look); err != nil {
			return err
		}
	}
}

// next looks once, and has no message if there is nothing to tell.
func (f *follower) next(ctx context.Context) (message string, ended bool, _ error) {
	stored, err := kube.Get[api.NodeVersion](ctx, f.Client, nodeVersion)
	switch {
	case apierrors.IsNotFound(err):
		return "", true, errors.New("the NodeVersion was deleted, which ends the upgrade")
	case err != nil && (f.answered.IsZero() || time.Since(f.answered) > f.outage):
		return "", true, err
	case err != nil: // a new API server refuses too, until it has read its rules
		f.takenUp, f.pulse.felt = time.Now(), time.Now()
		return "the API server doesn't answer, as is usual while it is upgraded", false, nil //nolint:nilerr // borne until the outage is too long
	case !isTakenUp(stored) && time.Since(f.takenUp) > f.handOver:
		return "", true, errors.New("the NodeVersion is written, but " + noOperator)
	case !isTakenUp(stored):
		f.answered = time.Now()
		return "", false, nil
	}
	f.answered, f.takenUp = time.Now(), time.Now()
	if ended, err := endOf(stored); ended {
		return "", true, err
	} else if err := f.feelPulse(ctx, stored); err != nil {
		return "", true, err
	}
	s := stored.Status
	total := len(s.UpToDate) + len(s.Outdated) + len(s.Upgrading)
	if f.steps == nil {
		f.steps = f.Progress.Steps("nodes", total)
	}
	f.steps.Reach(len(s.UpToDate), "")
	return fmt.Sprintf("%d of %d nodes done; %s", len(s.UpToDate), total, s.Message), false, nil
}

// feelPulse warns long before it gives up, since the operator's own node may only be rebooting.
func (f *follower) feelPulse(ctx context.Context, stored *api.NodeVersion) error {
	p, leases := &f.pulse, f.pulse.leases
	if time.Since(p.leasesRead) > f.lookAtLease {
		leases, p.leasesRead = cmp.Or(f.leaseVersions(ctx), leases), time.Now()
	}
	const silent = "the operator has given no sign of life for %s"
	switch {
	case stored.ResourceVersion != p.status || leases != p.leases:
		p.status, p.leases, p.felt, p.warned = stored.ResourceVersion, leases, time.Now(), false
	case time.Since(p.felt) > f.handOver && !p.warned:
		p.warned = true
		f.Progress.Warn(fmt.Sprintf(silent+"; check that it runs", f.handOver))
	case time.Since(p.felt) > f.silence:
		return fault.WithHint(fmt.Errorf(silent, f.silence), "the upgrade goes on once it runs again, and the same command then follows it")
	}
	return nil
}

// leaseVersions changes whenever an operator renews its lease. It is "" if none can be read, which leaves the status to go by.
func (c *Cluster) leaseVersions(ctx context.Context) (versions string) {
	leases, err := kube.List[metav1.PartialObjectMetadata](ctx, c.Client, "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name="+kube.OperatorLease)
	if err != nil {
		return ""
	}
	for _, lease := range leases {
		versions += lease.ResourceVersion + " "
	}
	return versions
}

func endOf(stored *api.NodeVersion) (ended bool, _ error) {
	conditions := stored.Status.Conditions
	if !meta.IsStatusConditionTrue(conditions, api.ConditionStalled) {
		return meta.IsStatusConditionTrue(conditions, api.ConditionReady), nil
	}
	switch halted := fmt.Errorf("the upgrade has halted: %s", stored.Status.Message); upgrade.Hold(meta.FindStatusCondition(conditions, api.ConditionStalled).Reason) {
	case upgrade.NodeFailed:
		return true, fault.WithHint(halted, "put that right, and run `outfit cluster upgrade --retry`")
	case upgrade.Paused:
		return true, fault.WithHint(halted, `go on with: kubectl patch nodeversion cluster --type merge -p '{"spec": {"paused": false}}'`)
	default:
		return true, fault.WithHint(fault.Refused.Errorf("%w", halted), "it goes on by itself once that is put right")
	}
}
