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

// timing is how often a rollout is polled, and how long each kind of silence is tolerated.
type timing struct {
	poll, leasePoll time.Duration
	// handOver allows for a lease that has yet to run out, and outage for a control-plane node's reboot.
	handOver, outage time.Duration
	// silence outlasts a step's usual time-out, since an operator outside a cluster has no lease to show that it lives.
	silence time.Duration
}

type follower struct {
	*Cluster
	timing
	steps progress.Steps
	// answered is when the API server last answered, and observed when the operator last had seen the latest spec.
	answered, observed time.Time
	heartbeat          heartbeat
}

// heartbeat is the operator's last sign of life. It compares resource versions, since the cluster's clock isn't ours.
type heartbeat struct {
	status, leases       string
	lastSeen, leasesRead time.Time
	warned               bool
}

// Follow shows the rollout until every node is up to date, or something halts it.
func (c *Cluster) Follow(ctx context.Context) error {
	return c.follow(ctx, timing{
		poll:      time.Second / 2,
		leasePoll: 15 * time.Second,
		handOver:  90 * time.Second,
		outage:    15 * time.Minute,
		silence:   35 * time.Minute,
	})
}

func (c *Cluster) follow(ctx context.Context, p timing) error {
	f := &follower{Cluster: c, timing: p, observed: time.Now()}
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
		if err := interrupt.Sleep(ctx, p.poll); err != nil {
			return err
		}
	}
}

// next polls once, and has no message if there is nothing to tell.
func (f *follower) next(ctx context.Context) (message string, ended bool, _ error) {
	stored, err := kube.Get[api.NodeVersion](ctx, f.Client, nodeVersion)
	switch {
	case apierrors.IsNotFound(err):
		return "", true, errors.New("the NodeVersion was deleted, which ends the upgrade")
	case err != nil && (f.answered.IsZero() || time.Since(f.answered) > f.outage):
		return "", true, err
	case err != nil: // a new API server refuses too, until it has read its rules
		f.observed = time.Now()
		f.heartbeat.lastSeen = time.Now()
		return "the API server doesn't answer, as is usual while it is upgraded", false, nil //nolint:nilerr // tolerated until the outage is too long
	case !isObserved(stored) && time.Since(f.observed) > f.handOver:
		return "", true, errors.New("the NodeVersion is written, but " + noOperator)
	case !isObserved(stored):
		f.answered = time.Now()
		return "", false, nil
	}
	f.answered = time.Now()
	f.observed = time.Now()
	if ended, err := finalResult(stored); ended {
		return "", true, err
	}
	if err := f.checkHeartbeat(ctx, stored); err != nil {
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

// checkHeartbeat warns long before it gives up, since the operator's own node may only be rebooting.
func (f *follower) checkHeartbeat(ctx context.Context, stored *api.NodeVersion) error {
	p, leases := &f.heartbeat, f.heartbeat.leases
	if time.Since(p.leasesRead) > f.leasePoll {
		leases = cmp.Or(f.leaseVersions(ctx), leases)
		p.leasesRead = time.Now()
	}
	const silent = "the operator has given no sign of life for %s"
	switch {
	case stored.ResourceVersion != p.status || leases != p.leases:
		p.status = stored.ResourceVersion
		p.leases = leases
		p.lastSeen = time.Now()
		p.warned = false
	case time.Since(p.lastSeen) > f.handOver && !p.warned:
		p.warned = true
		f.Progress.Warn(fmt.Sprintf(silent+"; check that it runs", f.handOver))
	case time.Since(p.lastSeen) > f.silence:
		return fault.WithHint(fmt.Errorf(silent, f.silence), "the upgrade goes on once it runs again, and the same command then follows it")
	}
	return nil
}

// leaseVersions changes whenever an operator renews its lease. It is "" if none can be read, which leaves the status to go by.
func (c *Cluster) leaseVersions(ctx context.Context) (versions string) {
	const path = "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name=" + kube.OperatorLease
	leases, err := kube.List[metav1.PartialObjectMetadata](ctx, c.Client, path)
	if err != nil {
		return ""
	}
	for _, lease := range leases {
		versions += lease.ResourceVersion + " "
	}
	return versions
}

func finalResult(stored *api.NodeVersion) (ended bool, _ error) {
	conditions := stored.Status.Conditions
	if !meta.IsStatusConditionTrue(conditions, api.ConditionStalled) {
		return meta.IsStatusConditionTrue(conditions, api.ConditionReady), nil
	}
	halted := fmt.Errorf("the upgrade has halted: %s", stored.Status.Message)
	stalled := meta.FindStatusCondition(conditions, api.ConditionStalled)
	switch upgrade.Hold(stalled.Reason) {
	case upgrade.NodeFailed:
		return true, fault.WithHint(halted, "put that right, and run `outfit cluster upgrade --retry`")
	case upgrade.Paused:
		return true, fault.WithHint(halted, `go on with: kubectl patch nodeversion cluster --type merge -p '{"spec": {"paused": false}}'`)
	default:
		return true, fault.WithHint(fault.Refused.Errorf("%w", halted), "it goes on by itself once that is put right")
	}
}
