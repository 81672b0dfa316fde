package volumes

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// purpose is what a removal holds the node's lock for.
const purpose = "volume remove"

// Remove deletes some of a node's volumes, once confirm has agreed. The project must have its modules.
// It returns those that it has deleted, even with an error.
func Remove(ctx context.Context, f *fleet.Fleet, node string, names []string, confirm func([]Volume) error) (removed []Volume, _ error) {
	name := spec.Name(node)
	err := f.Visit(ctx, node, func(client *protocol.Client) error {
		inventory, err := client.Volumes(ctx)
		if err != nil {
			return err
		}
		// A checkout that lacks the node's release doesn't know what is declared, or what a rollback needs.
		if err := f.CheckRelease(name, client.Hello); err != nil {
			return err
		}
		revision := client.Revision
		chosen, err := choose(inventory, names)
		if err != nil {
			return err
		}
		var shown []Volume
		request := protocol.RemoveVolumes{OnlyCheck: true}
		for _, held := range chosen {
			shown = append(shown, describe(f.Project.State, name, held))
			request.Sources = append(request.Sources, held.Source)
		}
		if _, err := client.RemoveVolumes(ctx, request); err != nil {
			return err
		}
		if err := refuseDeclared(f, name, inventory, chosen); err != nil {
			return err
		}
		if err := refuseNewest(ctx, f, shown); err != nil {
			return err
		}
		if err := confirm(shown); err != nil {
			return err
		}
		if err := client.Lock(ctx, protocol.Lock{Release: purpose, Revision: revision}); err != nil {
			return err
		}
		request.OnlyCheck = false
		count, err := client.RemoveVolumes(ctx, request)
		removed = shown[:min(count, len(shown))]
		return err
	})
	return removed, err
}

// choose takes each name as the engine's, or else as one that only one volume is listed under.
func choose(inventory volume.Inventory, names []string) (chosen []volume.Held, _ error) {
	for _, name := range names {
		var matches, known []string
		for _, held := range inventory.Listed() {
			known = append(known, held.Source, held.Label())
			if held.Source == name || held.Label() == name {
				matches = append(matches, held.Source)
			}
		}
		switch {
		case len(matches) == 0:
			return nil, fault.WithHint(fault.Invalid.Errorf("it has no volume %q%s", name, text.Suggest(name, slices.Compact(known))), "`outfit volume list` shows them")
		case len(matches) > 1:
			return nil, fault.Invalid.Errorf("several volumes have been %s; name %s", name, text.Either(matches))
		case !slices.ContainsFunc(chosen, func(held volume.Held) bool { return held.Source == matches[0] }):
			chosen = append(chosen, inventory.Find(matches[0]))
		}
	}
	return chosen, nil
}

// refuseNewest keeps the data of a move that was cut off, which no node uses yet.
func refuseNewest(ctx context.Context, f *fleet.Fleet, chosen []Volume) error {
	all, err := List(ctx, f, nil)
	if err != nil {
		f.Progress.Warn("there is no telling whether a move from one of these nodes has brought the data here:\n" + err.Error())
	}
	for _, v := range chosen {
		if at := slices.IndexFunc(all, v.succeeds); at >= 0 && v.State == Unused {
			old := all[at]
			err := fault.Refused.Errorf("the volume %s has the newest data of %s, which a move has brought from %s", v.Source, v.Module, old.Node)
			return fault.WithHint(fault.WithHint(err, "if that move was cut off, run its command again"),
				fmt.Sprintf("to be rid of all that data, remove %s on %s first", old.Source, old.Node))
		}
	}
	return nil
}

// refuseDeclared keeps the data that the next apply would start on.
func refuseDeclared(f *fleet.Fleet, name spec.Name, inventory volume.Inventory, chosen []volume.Held) error {
	var faults yamldoc.Faults
	declared := render.New(f.Project.Inputs(), &faults).Node(name, &faults)
	if err := faults.Err(); err != nil {
		return err
	}
	assignment := volume.Assign(declared.Resources, inventory, declared.Data.Renames, machine.Root(declared.Root).VolumeName)
	for _, held := range chosen {
		if id := assignment.Declarer(held); id != "" && !held.Mark.IsPartial() {
			module, _ := resource.SplitID(id)
			return fault.WithHint(fault.Refused.Errorf("the project declares the volume %s for %s, so the next apply would use it", held.Source, id),
				fmt.Sprintf("take %s or its mount out of the project first", module))
		}
	}
	return nil
}
