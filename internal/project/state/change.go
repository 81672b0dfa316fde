package state

import (
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// effect is what a release did that nodes still have.
type effect struct {
	Release
	// edits has the nodes whose setup it changed.
	edits map[spec.Name]edit
	// told means that a node had steps, rotates that one got a new secret, and repairs that none had any other.
	told, rotates, repairs bool
	// leftBehind are those of Behind that an earlier edit of the project hadn't left so already.
	leftBehind []spec.Name
	// undone means that a rollback has taken it back on some node.
	undone bool
	// forgotten are its nodes that have lost their history, if no other node has it.
	forgotten []spec.Name
}

// edit is an entry that changed a node's setup. before is zero if there is no earlier one to return to.
type edit struct {
	NodeRelease
	before NodeRelease
}

// effects returns those of the applies that some nodes still have, latest first.
func (s State) effects(nodes []spec.Name, all bool) (effects []effect) {
	byID := s.effectsOn(nodes)
	for _, release := range slices.Backward(s.History()) {
		e := byID[release.ID]
		if parent := byID[release.Parent]; e.undone && parent != nil && len(parent.Behind) > 0 && parent.Project == e.Project {
			parent.undone = true // it began the same change
		}
		if !e.told && !e.undone && release.Outcome == Applied {
			e.forgotten = slices.DeleteFunc(slices.Clone(release.Nodes), func(name spec.Name) bool {
				return s.Nodes[name].Enrolled() || !all && !slices.Contains(nodes, name)
			})
		}
		if (e.told || len(e.forgotten) > 0) && !release.IsRollback() {
			effects = append(effects, *e)
		}
	}
	return effects
}

// effectsOn returns what each release did to some nodes, by its id.
func (s State) effectsOn(nodes []spec.Name) map[string]*effect {
	byID := map[string]*effect{}
	for id, release := range s.Releases {
		byID[id] = &effect{Release: release, edits: map[spec.Name]edit{}, repairs: true, leftBehind: release.Behind}
		if parent := s.Releases[release.Parent]; parent.Project != release.Project && parent.Outcome == Applied {
			byID[id].leftBehind = slices.DeleteFunc(slices.Clone(release.Behind), func(name spec.Name) bool { return slices.Contains(parent.Behind, name) })
		}
	}
	for name := range s.Nodes {
		l := s.lineageOf(name)
		for _, id := range l.undone {
			if e := byID[id]; e != nil {
				e.undone = true
			}
		}
		if _, chosen := slices.BinarySearch(nodes, name); !chosen {
			continue
		}
		for i, entry := range l.entries {
			var before NodeRelease
			if i+1 < len(l.entries) {
				before = l.entries[i+1]
			}
			if e := byID[entry.Release]; e != nil {
				e.add(name, edit{entry, before})
			}
		}
	}
	return byID
}

func (e *effect) add(name spec.Name, entry edit) {
	if entry.Setup != entry.before.Setup {
		e.edits[name] = entry
	}
	if !entry.Silent {
		e.told = true
		e.rotates = e.rotates || entry.Work == Rotation
		e.repairs = e.repairs && entry.Work == Repair
	}
}

// isRoutine reports whether a release was no change of its own: it repaired nodes, or brought them what follows
// from another node's change, such as a new consumer's login.
func (s State) isRoutine(e effect) bool {
	switch {
	case len(e.edits) > 0 || len(e.forgotten) > 0:
		return false
	case e.undone:
		return true
	case e.rotates:
		return false
	default:
		return e.repairs || e.Project != "" && e.Project == s.Releases[e.Parent].Project
	}
}

// onlyAdds reports whether each node that the release changed was new.
func (e effect) onlyAdds() bool {
	for _, entry := range e.edits {
		if entry.before.Setup != "" {
			return false
		}
	}
	return true
}

// change is the releases that a rollback undoes together.
type change struct {
	// effects are latest first.
	effects []effect
	// edits has each node's earliest among them.
	edits map[spec.Name]edit
	// shared is what they changed that isn't any one node's.
	shared map[sharedInput]bool
	order  Order
}

// changeEndingIn returns the change whose last release is the first of effects.
func (s State) changeEndingIn(effects []effect) change {
	c := change{edits: map[spec.Name]edit{}, shared: map[sharedInput]bool{}, order: s.Order()}
	changedSince := map[spec.Name]bool{}
	for i, e := range effects {
		if len(e.edits) == 0 {
			continue
		}
		shared := s.sharedEdits(e)
		belongs := i == 0 || c.includes(e, shared)
		for name := range e.edits {
			belongs = belongs && !changedSince[name]
		}
		if !belongs {
			for name := range e.edits {
				changedSince[name] = true
			}
			continue
		}
		c.effects = append(c.effects, e)
		for name, entry := range e.edits {
			c.edits[name] = entry
		}
		for _, input := range shared {
			c.shared[input] = true
		}
	}
	return c
}

// includes reports whether an earlier release is part of the change. It is if the change took over
// from it halfway, or if the two brought the same edit of the project to different nodes.
func (c change) includes(e effect, shared []sharedInput) bool {
	overlaps := false
	waited := false
	for _, later := range c.edits {
		waited = waited || c.order.Compare(later.before, NodeRelease{Release: e.ID, Number: e.Number}) < 0
	}
	for name, entry := range e.edits {
		later, edited := c.edits[name]
		if edited && later.before.Setup == entry.Setup && !later.before.whole() {
			return true
		}
		overlaps = overlaps || edited
	}
	// Nodes that were applied in between were no longer waiting for it.
	if overlaps || !waited {
		return false
	}
	for _, later := range c.effects {
		if e.Project == "" || e.Project != later.Project {
			continue
		}
		caughtUp := slices.ContainsFunc(e.leftBehind, func(name spec.Name) bool { return later.edits[name].Release != "" })
		if caughtUp || e.onlyAdds() && later.onlyAdds() || e.Outcome != Applied && !later.onlyAdds() {
			return true
		}
	}
	return slices.ContainsFunc(shared, func(input sharedInput) bool { return c.shared[input] })
}

// sharedInput is a value that the project gives to every node that has a module: the module itself, an
// image, the project's own settings for it, or every_node.
type sharedInput struct{ kind, name, value string }

// sharedEdits returns the new values that a release gave to nodes that had an older one.
func (s State) sharedEdits(e effect) (edits []sharedInput) {
	seen := map[[2]string]bool{}
	for _, entry := range e.edits {
		pair := [2]string{entry.before.Setup, entry.Setup}
		if seen[pair] || entry.before.Setup == "" {
			continue
		}
		seen[pair] = true
		before := s.sharedInputs(entry.before.Setup)
		for _, now := range s.sharedInputs(entry.Setup) {
			replaced := func(old sharedInput) bool {
				return old.kind == now.kind && old.name == now.name && old.value != now.value
			}
			if slices.ContainsFunc(before, replaced) {
				edits = append(edits, now)
			}
		}
	}
	return edits
}

func (s State) sharedInputs(hash string) []sharedInput {
	setup := s.Setups[hash]
	choices := yamldoc.Parse(Folder, []byte(setup.Choices), new(yamldoc.Faults)) // rewinding reports the faults
	inputs := []sharedInput{{"every_node", "", choices.Get("every_node").Flow()}}
	for name, content := range setup.Modules {
		if module := s.Modules[content]; len(module.Sealed) > 0 { // which is another text for each node
			content = Hash(module.With(Module{}))
		}
		inputs = append(inputs, sharedInput{"module", string(name), content})
	}
	for name := range setup.Instances {
		inputs = append(inputs, sharedInput{"settings", string(name), choices.Get("settings").Get(string(name)).Flow()})
	}
	for _, image := range setup.Images() {
		inputs = append(inputs, sharedInput{"image", image.Name, string(image.Digest)})
	}
	return inputs
}
