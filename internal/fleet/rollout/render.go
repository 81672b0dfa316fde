package rollout

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

// rendering is the targets' declarations for one state. It is never changed.
type rendering struct {
	wiring *render.Fleet
	nodes  map[spec.Name]render.Rendered
}

// draft is a rendering from the project's state, and what applying it would add to that state.
type draft struct {
	rendering
	// next is the state that an apply saves, once work has been done to it.
	next     state.State
	bindings []render.Change
	work     *secret.Work
}

func (r *Rollout) wiringFor(s state.State, faults *yamldoc.Faults) *render.Fleet {
	in := r.inputs
	in.State = s
	in.Facts = maps.Clone(in.Facts) // which an inspection may yet amend
	return r.wire(in, faults)
}

func (r *Rollout) render(s state.State) (rendering, error) {
	var faults yamldoc.Faults
	out := rendering{wiring: r.wiringFor(s, &faults), nodes: map[spec.Name]render.Rendered{}}
	for _, n := range r.nodes {
		declared := out.wiring.Node(n.name, &faults).WithVolumeNames(n.volumes.Names())
		if r.rollback != nil {
			declared.Modules = revertible(declared.Modules)
		}
		out.nodes[n.name] = declared
	}
	return out, cmp.Or(faults.Err(), out.requireComplete())
}

func (r *Rollout) makeDraft() (draft, error) {
	rendered, err := r.render(r.beforeMoves())
	if err != nil {
		return draft{}, err
	}
	wants := map[spec.Name]render.Wants{}
	for name, declared := range rendered.nodes {
		wants[name] = declared.Wants
	}
	next, bindings := rendered.wiring.Record(r.targets())
	work, err := r.fleet.Vault.Survey(next, wants, r.isAbsent)
	if err != nil {
		return draft{}, err
	}
	work.Follow(r.moves)
	return draft{rendering: rendered, next: next, bindings: bindings, work: work}, nil
}

func (r *Rollout) warnOfWiring(rendered rendering) {
	warnings := slices.Clone(rendered.wiring.Warnings)
	for _, declared := range rendered.nodes {
		warnings = append(warnings, declared.Warnings...)
	}
	slices.Sort(warnings)
	for _, warning := range slices.Compact(warnings) {
		r.fleet.Progress.Warn(warning)
	}
}

func (rendered rendering) requireAddresses() error {
	unknown := rendered.wiring.Unlocated()
	if len(unknown) == 0 {
		return nil
	}
	err := fault.Invalid.Errorf("other nodes must reach %s, and no IP address can be found for that", text.Some(unknown))
	return fault.WithHint(err, "give the node an address")
}

// afterStopping returns the state once what is leaving the targets has stopped, and whether that
// takes a last wave. Nothing will stop the consumers on nodes that have left the project, so
// those aren't waited for.
func (r *Rollout) afterStopping(s state.State) (_ state.State, needsLastWave bool) {
	stopping := r.targets()
	for name := range s.Nodes {
		if _, inProject := r.inputs.Project.Nodes[name]; !inProject {
			stopping = append(stopping, name)
		}
	}
	return s.Stopped(stopping)
}

// findBehind names the enrolled nodes that aren't targets, and would now be given something other than they last were.
func (r *Rollout) findBehind(p Plan) []spec.Name {
	others := slices.DeleteFunc(r.otherNodes(), r.isAbsent)
	if len(others) == 0 {
		return nil
	}
	var ignored yamldoc.Faults // loading has reported those
	var wiring *render.Fleet
	switch final, _ := r.afterStopping(p.draft.next); {
	case p.lastWave != nil:
		wiring = p.lastWave.wiring
	case final.Fingerprint() == p.draft.next.Fingerprint():
		wiring = p.draft.wiring
	default: // a binding is new, which may change what the other end gets
		wiring = r.wiringFor(final, &ignored)
	}
	wanted := r.wantedDigests()
	return filter(others, func(name spec.Name) bool {
		declared := wiring.Node(name, &ignored)
		return !declared.Incomplete && !wiring.State.Nodes[name].WasGiven(outlineOf(declared), r.outlineKey) || r.hasOtherDigest(name, wanted)
	})
}

// wantedDigests returns the project's, by their images' names. A rollback doesn't go by those, and has none.
func (r *Rollout) wantedDigests() map[string]digest.Digest {
	if r.rollback != nil {
		return nil
	}
	wanted := r.fleet.Project.LockedDigests(r.lock)
	maps.Copy(wanted, r.inputs.Digests) // which has the composed ones too
	return wanted
}

// hasOtherDigest reports whether a node that isn't a target runs a digest that the project has moved on from.
func (r *Rollout) hasOtherDigest(name spec.Name, wanted map[string]digest.Digest) bool {
	s := r.inputs.State
	return slices.ContainsFunc(s.Setups[s.Nodes[name].Confirmed().Setup].Images(), func(image resource.Image) bool {
		return wanted[image.Name] != "" && wanted[image.Name] != image.Digest
	})
}
