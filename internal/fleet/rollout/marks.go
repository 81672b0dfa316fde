package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

func instanceAt(place volume.Place) spec.Instance {
	return spec.Instance{Node: spec.Name(place.Node), Module: spec.Name(place.Module)}
}

// refusePartial keeps containers off the volumes that may lack some of their files.
func refusePartial(n *node) error {
	var errs []error
	for _, v := range n.volumes.Volumes {
		mark := v.Found.Mark
		if !mark.IsPartial() {
			continue
		}
		err := fault.Refused.Errorf("%s would start on the %s %s, which %s", v.Mounts[0].Resource, v.Kind(), v.Source, mark)
		if mark.Reason == volume.Incoming {
			err = fault.WithHint(err, "to finish the move, add --move-data")
		}
		discard := fmt.Sprintf("run `outfit volume remove %s %s`", n.name, v.Source)
		if v.IsFolder() {
			discard = "delete it on the node"
		}
		errs = append(errs, fault.WithHint(err, "to be rid of it, "+discard))
	}
	return errors.Join(errs...)
}

// withSuperseded corrects some losses by what moves have marked. Data isn't missed by the volume that it has moved to,
// though it may seem newer after a kill. And a superseded volume is behind, though its successor can't be seen.
func withSuperseded(losses []loss, nodes []*node) []loss {
	losses = filter(losses, func(l loss) bool {
		mark := l.Data.Mark
		isSuccessor := mark.Reason == volume.Superseded && mark.Other.Node == string(l.at.name) &&
			slices.ContainsFunc(l.at.volumes.Volumes, func(v volume.Assigned) bool { return v.Module == l.Wanted.Module && v.Source == mark.Other.Source })
		return !isSuccessor || !l.Wanted.Found.HasData() || l.Wanted.Found.Mark.Reason != ""
	})
	for _, n := range nodes {
		for _, v := range n.volumes.Volumes {
			isNamed := func(l loss) bool { return l.at == n && l.Wanted.Module == v.Module }
			if mark := v.Found.Mark; mark.Reason == volume.Superseded && !slices.ContainsFunc(losses, isNamed) {
				losses = append(losses, loss{Loss: volume.Loss{Wanted: v, Cause: volume.Moved}, at: n, owner: instanceAt(mark.Other)})
			}
		}
	}
	return losses
}

// reclaimSuperseded unmarks the volumes that the plan starts on, which it does only if their successors are abandoned.
func (a *applier) reclaimSuperseded(ctx context.Context) error {
	for _, n := range a.runs {
		for _, v := range n.volumes.Volumes {
			if v.Found.Mark.Reason != volume.Superseded || n.planned.engineOnly {
				continue
			}
			if err := a.tell(ctx, n, protocol.Move{Step: protocol.Accept, Sources: []string{v.Source}}); err != nil {
				return err
			}
		}
	}
	return nil
}
