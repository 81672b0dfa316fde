package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/interrupt"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/progress"
	"github.com/outfit/outfit/internal/upgrade"
)

const (
	followInterval = time.Second / 2
	// operatorPatience allows for a lease that has yet to run out, and outagePatience for a control-plane node's reboot.
	operatorPatience = 90 * time.Second
	outagePatience   = 15 * time.Minute
)

// Follow shows the rollout until every node is up to date, or something halts it.
func (c *Cluster) Follow(ctx context.Context) error {
	var steps progress.Steps
	defer func() {
		if steps != nil {
			steps.Done()
		}
	}()
	said, answered, takenUp := "", time.Time{}, time.Now()
	for {
		stored, err := kube.Get[api.NodeVersion](ctx, c.Client, nodeVersion)
		message := said
		switch {
		case apierrors.IsNotFound(err):
			return errors.New("the NodeVersion was deleted, which ends the upgrade")
		case err != nil && (answered.IsZero() || time.Since(answered) > outagePatience):
			return err
		case err != nil: // a new API server refuses too, until it has read its rules
			message, takenUp = "the API server doesn't answer, as is usual while it is upgraded", time.Now()
		case !isTakenUp(stored) && time.Since(takenUp) > operatorPatience:
			return errors.New("the NodeVersion is written, but " + noOperator)
		case !isTakenUp(stored):
			answered = time.Now()
		default:
			if ended, err := endOf(stored); ended {
				return err
			}
			s := stored.Status
			total := len(s.UpToDate) + len(s.Outdated) + len(s.Upgrading)
			if steps == nil {
				steps = c.Progress.Steps("nodes", total)
			}
			steps.Reach(len(s.UpToDate), "")
			message, answered, takenUp = fmt.Sprintf("%d of %d nodes done; %s", len(s.UpToDate), total, s.Message), time.Now(), time.Now()
		}
		if ctx.Err() == nil && message != said {
			c.Progress.Note(message)
		}
		if said, err = message, interrupt.Sleep(ctx, followInterval); err != nil {
			return err
		}
	}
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
