package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// DataMove carries a module's volumes to the node that it changes to.
type DataMove struct {
	From    spec.Instance `json:"from"`
	To      spec.Instance `json:"to"`
	Volumes []MovedVolume `json:"volumes"`

	carries []volume.Carry
}

// MovedVolume is one of a DataMove's. From and To are its sources on the two nodes.
type MovedVolume struct {
	Kind string      `json:"kind"`
	Name string      `json:"name"`
	From string      `json:"from"`
	To   string      `json:"to"`
	Size volume.Size `json:"size"`
}

// expecting returns a node's inventory as it will be once the planned moves are done. All that
// follows, such as which secrets go along, is then as for data that was copied by hand.
func (p *planner) expecting(n *node, inventory volume.Inventory, root machine.Root) volume.Inventory {
	var carries []volume.Carry
	for _, move := range p.plan.Moves {
		if move.To.Node == n.name {
			carries = append(carries, move.carries...)
		}
	}
	return inventory.Expecting(carries, func(source string) volume.Volume {
		module, name, _ := root.SplitVolumeName(source)
		return volume.Volume{Source: source, Module: module, Name: name}
	})
}

// planMoves turns the data that modules would leave on other nodes into moves.
func (p *planner) planMoves(ctx context.Context) error {
	if !p.MoveData {
		return nil
	}
	nodes := filter(p.nodes, func(n *node) bool { return !p.inspected[n.name].engineOnly })
	losses := filter(withSuperseded(p.losses(ctx, nodes), nil), func(l loss) bool {
		return l.Cause == volume.Moved && !p.isAbandoning[l.owner] && !p.isAbandoning[l.starter()]
	})
	var errs []error
	for _, ofOne := range groupBy(losses, loss.starter) {
		move, err := p.planMove(ofOne, losses)
		if err != nil {
			errs = append(errs, ofOne[0].at.recordError(fault.Refused.Errorf("--move-data can't bring %s its data: %w", move.To.Module, err)))
			continue
		}
		p.plan.Moves = append(p.plan.Moves, move)
	}
	if err := errors.Join(errs...); err != nil || len(p.plan.Moves) == 0 {
		return err
	}
	return p.inspectAll(ctx)
}

// planMove takes the losses of one arriving module, and those of all.
func (p *planner) planMove(losses, all []loss) (DataMove, error) {
	move := DataMove{To: losses[0].starter()}
	owners := p.likeliestOwners(losses)
	if len(owners) > 1 {
		return move, fault.WithHint(fmt.Errorf("it may be that of any of %s", text.Some(owners)),
			"move one module at a time, or add --abandon-data NODE/MODULE for each of the others, which deletes nothing")
	}
	move.From = owners[0]
	for _, others := range groupBy(all, loss.starter) {
		if other := others[0].starter(); other != move.To && slices.Contains(p.likeliestOwners(others), move.From) {
			return move, fault.WithHint(fmt.Errorf("%s would take the data of %s too", other, move.From), "move the module first, and add its copies afterwards")
		}
	}
	at := slices.IndexFunc(p.nodes, func(n *node) bool { return n.name == move.From.Node })
	if at < 0 || p.inspected[move.From.Node].engineOnly {
		return move, fault.WithHint(fmt.Errorf("it is on %s, which this doesn't apply, or whose engine is down", move.From.Node),
			fmt.Sprintf("keep %s in the project, with no modules if need be, and apply both nodes", move.From.Node))
	}
	from := p.nodes[at]
	if slices.ContainsFunc(plan.Resources(from.applied), func(r resource.Resource) bool {
		return r.Module() == string(move.From.Module) && resource.Is[*resource.Service](r)
	}) {
		return move, fault.WithHint(errors.New("it has a service, and Outfit stops only containers for a move"), "stop that, and "+losses[0].wayToCopy())
	}
	var err error
	move.carries, err = losses[0].at.volumes.Carries(string(move.To.Module), from.inventory.Movable(string(move.From.Module)))
	for _, c := range move.carries {
		if err := refuseSource(from, c, move.To); err != nil {
			return move, err
		}
		move.Volumes = append(move.Volumes, MovedVolume{Kind: c.From.Kind(), Name: c.From.Label(), From: c.From.Source, To: c.To, Size: c.From.Size})
	}
	return move, err
}

// refuseSource fails for a volume that is out of date, or that stopping its module wouldn't bring to rest.
func refuseSource(from *node, c volume.Carry, to spec.Instance) error {
	mark := c.From.Mark
	resumes := mark.Reason == volume.Superseded && instanceAt(mark.Other) == to && mark.Other.Source == c.To
	if mark.Reason != "" && !resumes {
		return fmt.Errorf("%s on %s %s", c.From.Source, from.name, mark)
	}
	for _, writer := range from.inventory.Writers {
		if writer.Volume == c.From.Source || writer.Path != "" && resource.Path(writer.Path).Within(resource.Path(c.From.Path)) {
			return fmt.Errorf("%s on %s writes %s too; stop that first", writer, from.name, c.From.Source)
		}
	}
	return nil
}

// likeliestOwners prefers a module that still runs to what it has left on other nodes before, and its namesake to another instance.
func (p *planner) likeliestOwners(losses []loss) (owners []spec.Instance) {
	for _, likelier := range []func(loss) bool{
		func(l loss) bool { return l.owner.Module == l.starter().Module },
		func(l loss) bool { return l.Data.Mark.Reason == "" },
		func(l loss) bool { return p.inputs.State.Runs(l.owner.Node, l.owner.Module) },
	} {
		if slices.ContainsFunc(losses, likelier) {
			losses = filter(losses, likelier)
		}
	}
	for _, same := range groupBy(losses, func(l loss) spec.Instance { return l.owner }) {
		owners = append(owners, same[0].owner)
	}
	return owners
}

// followsData reports whether a consumer changes to the provider that has its former one's data, or is about to get it.
func (r *Rollout) followsData(s wiring.Switch, moves []DataMove) bool {
	if slices.ContainsFunc(moves, func(move DataMove) bool { return move.From == s.Former && move.To == s.Provider }) {
		return true
	}
	at := slices.IndexFunc(r.nodes, func(n *node) bool { return n.name == s.Former.Node })
	return at >= 0 && slices.ContainsFunc(r.nodes[at].inventory.Movable(string(s.Former.Module)), func(held volume.Held) bool {
		return held.Mark.Reason == volume.Superseded && instanceAt(held.Mark.Other) == s.Provider
	})
}
