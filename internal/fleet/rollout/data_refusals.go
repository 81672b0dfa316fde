package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// refusal says what would be lost, and names the ways on.
func (p *planner) refusal(l loss) error {
	wanted := l.Wanted
	start := fmt.Sprintf("the empty %s %s", l.wantedKind(), wanted.Label())
	isOlder := wanted.Found.HasData() && !wanted.Found.IsBlankBeside(l.Data)
	if isOlder {
		start = fmt.Sprintf("older data, in the %s %s", l.wantedKind(), wanted.Label())
	}
	where := fmt.Sprintf("the data of %s may still be on %s, which can't be asked", l.owner, l.owner.Node)
	if l.Data.Source == "" && wanted.Found.Mark.Reason == volume.Superseded {
		where = fmt.Sprintf("%s has had the data since", l.owner)
	} else if data := l.Data; data.IsFolder() {
		where = fmt.Sprintf("the data of %s is in the %s %s (%s)", l.owner, data.Kind(), data.Source, data.Size)
	} else if data.Unreachable {
		where = fmt.Sprintf("the data of %s is in %s's volume %s, and %s no longer uses that engine", l.owner, data.Engine, data.Source, l.owner.Node)
	} else if data.Compose {
		where = fmt.Sprintf("the data of %s is in Compose's volume %s (%s)", l.owner, data.Source, data.Size)
	} else if data.Source != "" {
		where = fmt.Sprintf("the data of %s is in the volume %s (%s, %s)", l.owner, data.Label(), data.Source, data.Size)
	}
	err := fault.Refused.Errorf("%s would start on %s, while %s", wanted.Mounts[0].Resource, start, where)
	if mark := wanted.Found.Mark; mark.Reason == volume.Superseded {
		err = fault.Refused.Errorf("%w; %s %s", err, wanted.Source, mark)
		if wanted.Found.InUse && p.rollback == nil {
			err = fault.WithHint(err, "if `outfit rollback --move-data` was cut off, run that again")
		}
	}
	if l.Cause == volume.Moved && l.Data.Source != "" && !p.MoveData {
		err = fault.WithHint(err, "to have Outfit carry the data over, add --move-data")
	}
	keep := l.wayToKeep(p.plan.draft.nodes[l.at.name].Data.Files[wanted.Module])
	if p.rollback != nil { // it reads no module, so no edit would help
		keep = l.wayToCopy() + ", and roll back again"
	}
	without := "to go on without it"
	if l.isOntoCopy() {
		without = "to go on without what was written since"
	} else if isOlder {
		without = "to go back to the older data"
	}
	err = fault.WithHint(err, "to keep the data, "+keep)
	return fault.WithHint(err, fmt.Sprintf("%s, add --abandon-data %s, which deletes nothing", without, l.owner))
}

// wantedKind takes a path that is yet to be made for a file, if it is mounted where one was.
func (l loss) wantedKind() string {
	inItsPlace := func(m volume.Mount) bool { return m.Target == l.Wanted.Mounts[0].Target }
	if l.Wanted.Found.File || l.Wanted.IsFolder() && l.Data.File && slices.ContainsFunc(l.Data.Mounts, inItsPlace) {
		return volume.FileKind
	}
	return l.Wanted.Kind()
}

// isOntoCopy reports whether the user has filled the wanted volume, but before the data last changed.
func (l loss) isOntoCopy() bool {
	found := l.Wanted.Found
	return found.HasData() && !found.Known && !found.IsBlankBeside(l.Data)
}

// wayToCopy never names a place that has files of its own.
func (l loss) wayToCopy() string {
	wanted := l.Wanted
	files := fmt.Sprintf("the data of %s", l.owner)
	if l.Cause == volume.Covered {
		files = fmt.Sprintf("what it has under %s", wanted.Mounts[0].Target)
	} else if l.Data.File {
		files = fmt.Sprintf("%s on %s", l.Data.Source, l.owner.Node)
	} else if l.Data.Source != "" {
		files = fmt.Sprintf("the files of %s on %s", l.Data.Source, l.owner.Node)
	}
	const stop = "stop what writes the data"
	switch {
	case l.wantedKind() == volume.FileKind && wanted.Found.HasData():
		return fmt.Sprintf("%s, move %s on %s aside, then copy %s to its place", stop, wanted.Source, l.at.name, files)
	case l.wantedKind() == volume.FileKind:
		return fmt.Sprintf("%s, then copy %s to %s on %s", stop, files, wanted.Source, l.at.name)
	case wanted.IsFolder() && wanted.Found.HasData():
		return fmt.Sprintf("%s, move %s on %s aside, then copy %s into a new folder in its place", stop, wanted.Source, l.at.name, files)
	case l.isOntoCopy():
		return fmt.Sprintf("%s, move the files of %s on %s aside, then copy %s into it", stop, wanted.Source, l.at.name, files)
	case wanted.IsFolder() || wanted.Found.Exists && wanted.Spare == "":
		return fmt.Sprintf("%s, then copy %s into %s on %s", stop, files, wanted.Source, l.at.name)
	default:
		return fmt.Sprintf("%s, then copy %s into a new volume %s on %s", stop, files, cmp.Or(wanted.Spare, wanted.Source), l.at.name)
	}
}

// wayToKeep takes the path of the module's module.yaml.
func (l loss) wayToKeep(file string) string {
	wanted, data := l.Wanted, l.Data
	mount := wanted.Mounts[0]
	switch {
	case l.Cause == volume.Moved:
		return fmt.Sprintf("leave %s on %s, or %s; `renamed_from:` follows a rename on one node, not a move",
			l.owner.Module, l.owner.Node, l.wayToCopy())
	case data.Unreachable:
		return fmt.Sprintf("have %s use %s again, or %s", l.owner.Node, data.Engine, l.wayToCopy())
	case l.isOntoCopy() && !wanted.IsFolder():
		return l.wayToCopy()
	case l.Cause == volume.Imported:
		return fmt.Sprintf("stop the stack, create the volume %s on %s, and copy the files of %s into it",
			cmp.Or(wanted.Spare, wanted.Source), l.at.name, data.Source)
	case l.Cause == volume.Covered:
		return l.wayToCopy() + "; `renamed_from:` follows only a whole volume"
	case wanted.IsFolder() || data.IsFolder():
		return fmt.Sprintf("go on using %s, or %s; `renamed_from:` moves no folder or file", data.Label(), l.wayToCopy())
	case l.Cause == volume.ModuleRenamed:
		return fmt.Sprintf("write `renamed_from: %s` beside `name: %s` in the node's modules in outfit.yaml", l.owner.Module, mount.Module())
	}
	former := data.Name
	if data.Implicit {
		former = string(data.Mounts[0].Target)
	} else if data.Module != wanted.Module {
		former = data.Key()
	}
	const inModule = "write `volumes: {%s: {renamed_from: %s}}` at the top of %s"
	switch {
	case l.Cause == volume.ResourceRenamed && data.Implicit && l.SameModule:
		_, id := resource.SplitID(data.Mounts[0].Resource)
		return fmt.Sprintf("write `renamed_from: %s` in the resource %s, in %s", id, mount.Resource, file)
	case l.Cause == volume.ImageMoved && !data.Implicit, wanted.Implicit && l.StillMounted:
		return fmt.Sprintf("mount it where the image has its volume, as \"%s:%s\"; that needs no `renamed_from:`", data.Name, mount.Target)
	case wanted.Implicit:
		return fmt.Sprintf("if the image can read it at its new path, mount \"NAME:%s\" and "+inModule, mount.Target, "NAME", former, file)
	case l.StillMounted:
		return fmt.Sprintf("have every resource mount it as %s, and "+inModule, wanted.Name, wanted.Name, former, file)
	default:
		return fmt.Sprintf(inModule, wanted.Name, former, file)
	}
}

// refuseClashes keeps a new mount from what someone else's container or process writes. A rollback only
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
		err := fault.Refused.Errorf("%s would write to %s, while %s, which isn't one of this node's, is running and writes %s",
			clash.Resource, wanted.Source, writer, theirs)
		errs = append(errs, fault.WithHint(err, fmt.Sprintf(
			"stop %s first; if both are meant to write there, add `accesses: [{path: %s, shared: true}]` to the module",
			cmp.Or(writer.Container, "that"), clash.Path())))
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
