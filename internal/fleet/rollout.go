package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/plan"
	"github.com/outfit/outfit/internal/protocol"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/state"
	"github.com/outfit/outfit/internal/vault"
)

// Rollout is one pass over some nodes: Judge, Plan and then, if wanted, Apply.
type Rollout struct {
	Images   []gate.Result   `json:"images"`
	Nodes    []*Node         `json:"nodes"`
	Bindings []render.Change `json:"bindings"`
	// Minted names the new secrets, and Issued the new certificates.
	Minted []string           `json:"minted"`
	Issued []string           `json:"issued"`
	Admins vault.AdminChanges `json:"admins"`
	// Behind are the other nodes that this leaves needing an apply.
	Behind []spec.Name `json:"behind"`

	fleet    *Fleet
	applying bool
	inputs   render.Inputs
	wiring   *render.Fleet
	// next is the state that an apply saves, once work has been done to it.
	next state.State
	work *vault.Work
}

// Node is one node's part in a rollout.
type Node struct {
	Name spec.Name `json:"name"`
	// Steps is nil if the node was never inspected.
	Steps []plan.Step `json:"steps"`
	Notes []string    `json:"notes,omitempty"`
	// Outcome and Done are set by Apply. Done counts the steps that finished.
	Outcome Outcome `json:"outcome,omitempty"`
	Done    int     `json:"done,omitempty"`
	Error   string  `json:"error,omitempty"`

	rendered          render.Rendered
	client            *protocol.Client
	hungUp, enrolling bool
	// due are the steps that the node is given now: those before the last wave, or that wave's.
	due      []plan.Step
	revision digest.Digest
	// partial means that Steps only revive the engine.
	partial bool
}

func (n *Node) mainSteps() []plan.Step {
	return slices.DeleteFunc(slices.Clone(n.Steps), func(step plan.Step) bool { return step.Last })
}

func (n *Node) hasLastSteps() bool { return len(n.Steps) > 0 && n.Steps[len(n.Steps)-1].Last }

// Outcome is what an apply did to a node.
type Outcome string

// The outcomes.
const (
	// Unchanged had nothing to do.
	Unchanged Outcome = "unchanged"
	Applied   Outcome = "applied"
	// Stopped failed at a step, or was between waves when another node did. Its earlier steps stay done.
	Stopped Outcome = "stopped"
	// CutOff lost its connection, so it may have done more steps than it reported.
	CutOff Outcome = "unknown"
	// Skipped had none of its resources changed, because the apply stopped first.
	Skipped Outcome = "skipped"
)

// Purpose is how far a rollout is meant to go.
type Purpose int

// The purposes.
const (
	// ToPlan promotes no image.
	ToPlan Purpose = iota
	ToApply
	// ToRender shows nodes as an apply of the whole fleet would leave them.
	ToRender
)

// Judge pins and judges the images of the named nodes, or with no names all of the
// project's, and renders the nodes. It contacts no node.
func (f *Fleet) Judge(ctx context.Context, names []string, purpose Purpose) (*Rollout, error) {
	r, err := f.start(ctx, names, purpose)
	if err != nil {
		return nil, err
	}
	images := f.Project.Images()
	if len(names) > 0 {
		if images, err = f.Project.ImagesNamed(slices.Collect(maps.Keys(r.users()))); err != nil {
			return nil, err
		}
	}
	pins, err := f.Gate.Lock(ctx, images)
	if err != nil {
		return nil, err
	}
	judge := f.Gate.Mirror
	if purpose == ToPlan {
		judge = f.Gate.Judge
	}
	if r.Images, err = judge(ctx, pins, images); err != nil || len(r.Images) == 0 {
		return r, err
	}
	r.inputs.Digests = map[string]digest.Digest{}
	for _, result := range r.Images {
		r.inputs.Digests[result.Name] = result.Digest
	}
	return r, r.wire()
}

// start wires the nodes, so that what can't be is found before any image is fetched.
func (f *Fleet) start(ctx context.Context, names []string, purpose Purpose) (*Rollout, error) {
	targets, err := f.Project.Nodes(names)
	if err = cmp.Or(err, f.Project.State.Gaps()); err != nil {
		return nil, err
	}
	r := &Rollout{fleet: f, Nodes: []*Node{}, Behind: []spec.Name{}, inputs: f.Project.Inputs(), applying: purpose == ToApply}
	for _, name := range targets {
		r.Nodes = append(r.Nodes, &Node{Name: name, enrolling: !f.Project.State.Nodes[name].Enrolled()})
	}
	if r.locate(ctx); purpose != ToRender {
		r.inputs.State = f.Vault.Renewing(f.Project.State, targets)
		for name := range r.inputs.Facts {
			_, targeted := slices.BinarySearch(targets, name)
			r.amendFacts(name, func(facts *render.Facts) { facts.Absent = !targeted && !f.Project.State.Nodes[name].Enrolled() })
		}
	}
	return r, r.wire()
}

// users returns the nodes that use each image, by its name.
func (r *Rollout) users() map[string][]*Node {
	users := map[string][]*Node{}
	for _, n := range r.Nodes {
		for _, used := range decl.Images(n.rendered.Resources) {
			users[used.Name] = append(users[used.Name], n)
		}
	}
	return users
}

// Declaration returns the first node's declaration, if all its images are admitted.
func (r *Rollout) Declaration() (decl.Declaration, error) {
	if err := gate.Refusal(r.Images); err != nil {
		return decl.Declaration{}, err
	}
	r.warnOfWiring()
	if err := r.requireAddresses(); err != nil {
		r.fleet.Progress.Warn(err.Error())
	}
	return r.Nodes[0].rendered.Declaration, nil
}

// Changes returns how many steps there are, and on how many nodes.
func (r *Rollout) Changes() (steps, nodes int) {
	for _, n := range r.changing() {
		steps, nodes = steps+len(n.Steps), nodes+1
	}
	return steps, nodes
}

// Idle reports whether an apply would change nothing that a user must agree to.
func (r *Rollout) Idle() bool { return len(r.changing()) == 0 && !r.Admins.Any() }

func (r *Rollout) changing() []*Node {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return len(n.Steps) == 0 })
}

// Close ends the connections, and so the nodes' locks.
func (r *Rollout) Close() {
	_ = eachNode(r.Nodes, func(n *Node) error { // nothing below fails
		n.hangUp()
		return nil
	})
}

// holds reports whether the node has been applied with the digest before.
func (n *Node) holds(id digest.Digest) bool {
	return n.client != nil && slices.ContainsFunc(n.client.Held, func(held decl.Image) bool { return held.Digest == id })
}
