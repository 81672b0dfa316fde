package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// openRelease settles what earlier releases left open, and adds this one if any node takes part.
func (r *Rollout) openRelease(next state.State) *state.Release {
	for _, n := range r.Nodes {
		next.Settle(n.Name, n.previous)
	}
	next.Conclude()
	taking := r.only((*Node).takesPart)
	if len(taking) == 0 {
		return nil
	}
	release, modules := next.NextRelease(r.id, r.fleet.Vault.Now()), map[string]bool{}
	for _, n := range taking {
		before := next.Setups[next.Nodes[n.Name].Latest().Setup]
		for _, step := range n.Steps {
			if module := step.Module(); module != resource.OwnModule {
				modules[moduleChange(module, before.Instances[spec.Name(module)].Version, n.rendered.Modules[module].Version)] = true
			}
		}
		turn := state.Turn{Release: release.ID, Number: release.Number, Setup: r.setupOf(n, next), Pending: true}
		next.Edit(n.Name, func(node *state.Node) { node.History = append(node.History, turn) })
		release.Nodes = append(release.Nodes, n.Name)
	}
	release.Restores, release.Modules = r.Restores, slices.Sorted(maps.Keys(modules))
	next.Releases[release.ID] = release
	return &release
}

func moduleChange(name, from, to string) string {
	switch {
	case to == "":
		return name + " removed"
	case from == "":
		return fmt.Sprintf("%s %s added", name, to)
	case from != to:
		return fmt.Sprintf("%s %s -> %s", name, from, to)
	default:
		return name + " " + to
	}
}

func (r *Rollout) setupOf(n *Node, into state.State) string {
	if n.setup == "" {
		return r.wiring.Keep(n.Name, n.rendered, into)
	}
	// A rollback's, which concluding earlier releases may have dropped.
	into.Setups[n.setup] = r.inputs.State.Setups[n.setup]
	for _, module := range into.Setups[n.setup].Modules {
		into.Modules[module] = r.inputs.State.Modules[module]
	}
	return n.setup
}

// abandonRelease takes one that no node has begun out of the history.
func (r *Rollout) abandonRelease() error {
	next := r.next.Clone()
	for _, name := range r.Release.Nodes {
		next.Edit(name, func(node *state.Node) { node.History = node.History[:len(node.History)-1] })
	}
	delete(next.Releases, r.id)
	next.Sweep()
	r.Release = nil
	return r.save(next)
}

// endRelease saves what became of each node, in a state that Clone returned.
func (r *Rollout) endRelease(next state.State, outcome state.Outcome) error {
	if r.Release == nil {
		return r.save(next)
	}
	for _, n := range r.Nodes {
		switch {
		case outcome == state.Applied && !n.touched:
			r.recordUntouched(n, next)
		case n.Outcome != CutOff && slices.Contains(r.Release.Nodes, n.Name):
			next.Settle(n.Name, n.hello().Release)
		}
	}
	r.Release.Outcome = outcome
	next.Releases[r.id] = *r.Release
	if next.Conclude(); next.Releases[r.id].Outcome == state.Reverted {
		r.Release.Outcome = state.Reverted
		r.restoreAssignments(next)
	}
	return r.save(next)
}

// recordUntouched keeps a setup that changed none of the node's resources, since it may have changed what it tells others.
func (r *Rollout) recordUntouched(n *Node, next state.State) {
	setup := r.setupOf(n, next)
	next.Edit(n.Name, func(node *state.Node) {
		node.History = slices.DeleteFunc(node.History, func(turn state.Turn) bool { return turn.Release == r.id })
		if node.Latest().Setup != setup {
			node.History = append(node.History, state.Turn{Release: r.id, Number: r.Release.Number, Setup: setup, Silent: true})
		}
	})
}

// restoreAssignments gives the nodes the ports and the address that they are back at.
func (r *Rollout) restoreAssignments(next state.State) {
	for _, n := range r.Nodes {
		before := r.inputs.State.Nodes[n.Name]
		next.Edit(n.Name, func(node *state.Node) {
			if node.Ports, node.Guards = before.Ports, before.Guards; before.Overlay.IsValid() {
				node.Overlay = before.Overlay
			}
		})
	}
}

func encodeCopy(part state.State) (journal.Copy, error) {
	files, err := part.Encode()
	kept := journal.Copy{Fingerprint: part.Fingerprint(), Files: map[string]json.RawMessage{}}
	for file, content := range files {
		kept.Files[file] = content
	}
	return kept, err
}

// handOutCopies visits only the nodes whose copy of the state is behind, or that have something to tidy.
func (r *Rollout) handOutCopies(ctx context.Context, nodes []*Node, tidy bool) {
	_ = eachNode(nodes, func(n *Node) error { // a failure only warns
		defer n.hangUp()
		part := r.next.CopyFor(n.Name)
		if has := n.hello(); has.Copy == part.Fingerprint() && (!tidy || !has.Untidy) {
			return nil
		}
		if err := r.handOutCopy(ctx, n, part, tidy); err != nil {
			r.fleet.Progress.Warn(fmt.Sprintf("%s: its copy of the state stays behind until the next apply: %v", n.Name, err))
		}
		return nil
	})
}

func (r *Rollout) handOutCopy(ctx context.Context, n *Node, part state.State, tidy bool) (err error) {
	keep := protocol.Keep{Tidy: tidy}
	if keep.Copy, err = encodeCopy(part); err != nil {
		return err
	}
	images, blobs := r.next.Needs(n.Name)
	for _, used := range images {
		keep.Images = append(keep.Images, used.Digest)
	}
	if keep.Blobs, err = blobs, r.lock(ctx, n); err != nil {
		return err
	}
	if err := n.client.Keep(ctx, keep, r.teller(n)); err != nil {
		return err
	}
	r.fleet.Gate.NoteHeld(n.Name, n.client.Held)
	return nil
}
