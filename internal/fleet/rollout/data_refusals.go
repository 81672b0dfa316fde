package rollout

import (
	"errors"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// refusal says what would be lost, and names the ways on.
func (p *planner) refusal(l loss) error {
	wanted := l.Wanted
	start := fmt.Sprintf("the empty %s %s", wanted.Kind(), wanted.Label())
	if wanted.Found.HasData() {
		start = fmt.Sprintf("older data, in the %s %s", wanted.Kind(), wanted.Label())
	}
	where := fmt.Sprintf("the data of %s may still be on %s, which can't be asked", l.owner, l.owner.Node)
	if data := l.Data; data.IsFolder() {
		where = fmt.Sprintf("the data of %s is in the folder %s (%s)", l.owner, data.Source, data.Size)
	} else if data.Compose {
		where = fmt.Sprintf("the data of %s is in Compose's volume %s (%s)", l.owner, data.Source, data.Size)
	} else if data.Source != "" {
		where = fmt.Sprintf("the data of %s is in the volume %s (%s, %s)", l.owner, data.Label(), data.Source, data.Size)
	}
	err := fault.Refused.Errorf("%s would start on %s, while %s", wanted.Mounts[0].Resource, start, where)
	if p.rollback == nil {
		err = fault.WithHint(err, "to keep the data, "+l.wayToKeep())
	}
	return fault.WithHint(err, fmt.Sprintf("to go on without it, add --abandon-data %s, which deletes nothing", l.owner))
}

func (l loss) wayToKeep() string {
	wanted, data := l.Wanted, l.Data
	mount := wanted.Mounts[0]
	switch {
	case l.Cause == volume.Moved:
		return fmt.Sprintf("leave %s on %s, or first copy the data into %s on %s; `renamed_from:` follows a rename on one node, not a move",
			l.owner.Module, l.owner.Node, wanted.Source, l.at.name)
	case l.Cause == volume.Imported:
		return fmt.Sprintf("stop the stack, create the volume %s on %s, and copy the files of %s into it", wanted.Source, l.at.name, data.Source)
	case l.Cause == volume.Covered:
		return fmt.Sprintf("first copy what it has under %s into %s; `renamed_from:` follows only a whole volume", mount.Target, wanted.Source)
	case wanted.IsFolder() || data.IsFolder():
		return fmt.Sprintf("go on using %s, or first copy its files into %s; `renamed_from:` moves no folder", data.Label(), wanted.Source)
	case l.Cause == volume.ModuleRenamed:
		return fmt.Sprintf("write `renamed_from: %s` beside `name: %s` in the node's modules in outfit.yaml", l.owner.Module, mount.Module())
	}
	former := data.Name
	if data.Implicit {
		former = string(data.Mounts[0].Target)
	} else if data.Module != wanted.Module {
		former = data.Key()
	}
	const inModule = "write `volumes: {%s: {renamed_from: %s}}` at the top of module.yaml"
	switch {
	case l.Cause == volume.ResourceRenamed && data.Implicit && data.Module == wanted.Module:
		_, id := resource.SplitID(data.Mounts[0].Resource)
		return fmt.Sprintf("write `renamed_from: %s` in the resource %s", id, mount.Resource)
	case l.Cause == volume.ImageMoved && !data.Implicit, wanted.Implicit && l.StillMounted:
		return fmt.Sprintf("mount it where the image has its volume, as \"%s:%s\"; that needs no `renamed_from:`", data.Name, mount.Target)
	case wanted.Implicit:
		return fmt.Sprintf("if the image can read it at its new path, mount \"NAME:%s\" and "+inModule, mount.Target, "NAME", former)
	case l.StillMounted:
		return fmt.Sprintf("have every resource mount it as %s, and "+inModule, wanted.Name, wanted.Name, former)
	default:
		return fmt.Sprintf(inModule, wanted.Name, former)
	}
}

// refuseClashes keeps a new mount from what someone else's container writes. A rollback only
// returns to mounts that the node has had.
func (p *planner) refuseClashes(n *node) error {
	if p.rollback != nil {
		return nil
	}
	var errs []error
	for _, clash := range n.volumes.Clashes(p.plan.draft.nodes[n.name].Data.Shared) {
		wanted, writer := clash.Wanted, clash.Writer
		theirs := "it too"
		if writer.Volume != wanted.Source && writer.Path != wanted.Source {
			theirs = writer.Path
		}
		shared := wanted.Source
		if !strings.HasPrefix(shared, "/") {
			shared = wanted.Found.Path
		}
		err := fault.Refused.Errorf("%s would write to %s, while the container %s, which isn't one of this node's, is running and writes %s",
			clash.Resource, wanted.Source, writer.Container, theirs)
		errs = append(errs, fault.WithHint(err, fmt.Sprintf(
			"stop %s first; if both are meant to write there, add `accesses: [{path: %s, shared: true}]` to the module", writer.Container, shared)))
	}
	return errors.Join(errs...)
}

// refuseReusedNames stops a rollback to a time when a name stood for a module that now has another,
// since the module that has taken the name would give it the wrong data.
func (p *planner) refuseReusedNames(n *node) error {
	if p.rollback == nil {
		return nil
	}
	for module, renamed := range p.inputs.State.Nodes[n.name].Renamed {
		for _, former := range renamed.From {
			if former.Reused && p.placed(n.name, string(former.Name)) != nil && p.rollback.entries[n.name].Number < former.Until {
				err := fault.Refused.Errorf("the module %s of that release has been renamed to %s, and another has taken its name", former.Name, module)
				return fault.WithHint(err, fmt.Sprintf("give %s the settings and version that it had then, and apply that", module))
			}
		}
	}
	return nil
}
