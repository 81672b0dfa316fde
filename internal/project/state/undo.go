package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project/spec"
)

// SeeHistory is the hint for a release that can't be returned to.
const SeeHistory = "`outfit history` lists the releases that are kept"

// Return is where a rollback takes some nodes.
type Return struct {
	// Release is the one that they are then back at.
	Release Release
	// Undoes are the releases that make up the last change, oldest first. It is empty if the user named the release.
	Undoes []Release
	// To has the entry that each node returns to. A node that isn't here stays as it is.
	To map[spec.Name]NodeRelease
	// Emptied joined with the change, and lose their modules. Later joined after the release too, and keep theirs.
	Emptied []spec.Name
	Later   []spec.Name
}

// ReturnTo takes nodes to what they had after a release, or refuses.
func (s State) ReturnTo(release Release, nodes []spec.Name) (Return, error) {
	back := Return{Release: release, To: map[spec.Name]NodeRelease{}}
	order := s.Order()
	var trimmed []spec.Name
	for _, name := range nodes {
		switch then := order.At(s.Nodes[name], release); {
		case then.Setup != "":
			back.To[name] = then
		case s.Current(name).Setup == "":
		case then.Release == "":
			back.Later = append(back.Later, name)
		default:
			trimmed = append(trimmed, name)
		}
	}
	if len(trimmed) > 0 {
		err := fault.Refused.Errorf("what %s had at release %d is no longer kept", text.Some(trimmed), release.Number)
		return back, fault.WithHint(err, "name a later release, or only the other nodes")
	}
	if len(back.To) == 0 {
		return back, fault.Invalid.Errorf("release %d had none of these nodes", release.Number)
	}
	return back, nil
}

// UndoLast undoes the last change to some of the project's nodes, or refuses and says why. With all, those
// are the whole project, so a change to a node that has left it is the last change too.
//
// A change is one release or more: see change.includes. A release that only repaired nodes is no change, and
// neither is a rollback, nor what that undid.
func (s State) UndoLast(nodes []spec.Name, all bool) (Return, error) {
	if len(s.Releases) == 0 {
		return Return{}, fault.Invalid.Errorf("there is no earlier release to go back to")
	}
	considered := nodes
	if all {
		considered = slices.Sorted(maps.Keys(s.Nodes))
	}
	effects := s.effects(considered, all)
	last := slices.IndexFunc(effects, func(e effect) bool { return !s.isRoutine(e) })
	if last < 0 {
		return Return{}, fault.WithHint(fault.Refused.Errorf("there is no earlier release to go back to"), SeeHistory)
	}
	if len(effects[last].edits) == 0 {
		return Return{}, s.refusal(effects[last])
	}
	return s.undo(s.changeEndingIn(effects[last:]), nodes)
}

// refusal says why a release that changed no setup can't be undone.
func (s State) refusal(e effect) error {
	var why string
	switch {
	case len(e.forgotten) > 0:
		why = fmt.Sprintf("changed only %s, whose history `outfit node forget` has dropped", text.Some(e.forgotten))
	case e.rotates:
		why = "only replaced a secret or a certificate, and a rollback never brings back an old secret"
	default:
		why = "changed no module, setting or image, and a rollback brings back neither an old secret nor a node's old address"
	}
	return fault.WithHint(fault.Refused.Errorf("release %d %s", e.Number, why), GoFurther)
}

// GoFurther is the hint for a last change that can't be undone.
const GoFurther = "to undo an earlier change, name the release before it with --to; " + SeeHistory

func (s State) undo(c change, nodes []spec.Name) (Return, error) {
	back := Return{To: map[spec.Name]NodeRelease{}}
	for _, e := range slices.Backward(c.effects) {
		back.Undoes = append(back.Undoes, e.Release)
	}
	first := back.Undoes[0]
	order := s.Order()
	began := NodeRelease{Release: first.ID, Number: first.Number}
	var latest NodeRelease
	var trimmed []spec.Name
	for _, name := range nodes {
		edit, edited := c.edits[name]
		then := edit.before
		switch {
		case !edited:
			then = s.Current(name)
		case then.Setup != "":
			back.To[name] = then
		case edit.Joined:
			back.Emptied = append(back.Emptied, name)
		case s.Nodes[name].History[0].Release == edit.Release:
			back.Later = append(back.Later, name) // it may have replaced a machine that had the same modules
		default:
			trimmed = append(trimmed, name)
		}
		if then.Release != "" && (edited || order.Compare(then, began) < 0) && order.Compare(then, latest) > 0 {
			latest = then
		}
	}
	back.Release = s.Releases[latest.Release]
	back.Release.ID = latest.Release
	back.Release.Number = latest.Number
	returns := len(back.To) > 0 || len(back.Emptied) > 0 && latest.Release != ""
	switch {
	case len(trimmed) > 0:
		err := fault.Refused.Errorf("what %s had before release %d is no longer kept", text.Some(trimmed), first.Number)
		return back, fault.WithHint(err, "put the project back as it was then, and apply that")
	case returns:
		return back, nil
	case len(back.Emptied)+len(back.Later) == 0:
		gone := slices.Sorted(maps.Keys(c.edits))
		err := fault.Refused.Errorf("release %d changed only %s, which the project no longer has", first.Number, text.Some(gone))
		return back, fault.WithHint(err, GoFurther)
	default:
		added := text.Some(slices.Concat(back.Emptied, back.Later))
		err := fault.Refused.Errorf("release %d was the first on %s, so there is no earlier release to go back to", first.Number, added)
		return back, fault.WithHint(err, "to take modules off a node, remove them from the project and apply")
	}
}
