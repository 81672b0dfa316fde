package fleet

import (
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
)

// Rollout is one pass over some nodes: Judge, Plan and then, if wanted, Apply.
type Rollout struct {
	Images []gate.Result `json:"images"`
	Nodes  []*Node       `json:"nodes"`

	fleet *Fleet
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

	rendered render.Rendered
	client   *protocol.Client
	revision digest.Digest
	// partial means that Steps only revive the engine.
	partial bool
}

// Outcome is what an apply did to a node.
type Outcome string

// The outcomes.
const (
	// Unchanged had nothing to do.
	Unchanged Outcome = "unchanged"
	Applied   Outcome = "applied"
	// Stopped failed at a step. Those before it stay done.
	Stopped Outcome = "stopped"
	// CutOff lost its connection, so it may have done more steps than it reported.
	CutOff Outcome = "unknown"
	// Skipped had none of its resources changed, because the apply stopped first.
	Skipped Outcome = "skipped"
)

// Judge pins and judges the images of the named nodes, or with no names all of the
// project's, and renders the nodes. With promote, the accepted ones go into the mirror.
// It contacts no node.
func (f *Fleet) Judge(ctx context.Context, names []string, promote bool) (*Rollout, error) {
	targets, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	r := &Rollout{fleet: f, Nodes: []*Node{}}
	for _, name := range targets {
		r.Nodes = append(r.Nodes, &Node{Name: name})
	}
	images := f.Project.Images()
	if len(names) > 0 {
		if err := r.render(ctx); err != nil {
			return nil, err
		}
		if images, err = f.Project.ImagesNamed(slices.Collect(maps.Keys(r.users()))); err != nil {
			return nil, err
		}
	}
	pins, err := f.Gate.Lock(ctx, images)
	if err != nil {
		return nil, err
	}
	judge := f.Gate.Judge
	if promote {
		judge = f.Gate.Mirror
	}
	if r.Images, err = judge(ctx, pins, images); err != nil {
		return nil, err
	}
	return r, r.render(ctx)
}

func (r *Rollout) render(ctx context.Context) error {
	digests := map[string]digest.Digest{}
	for _, result := range r.Images {
		digests[result.Name] = result.Digest
	}
	return eachNode(r.Nodes, func(n *Node) (err error) {
		n.rendered, err = r.fleet.render(ctx, n.Name, digests)
		return err
	})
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
	return r.Nodes[0].rendered.Declaration, nil
}

// Changes returns how many steps there are, and on how many nodes.
func (r *Rollout) Changes() (steps, nodes int) {
	for _, n := range r.changing() {
		steps, nodes = steps+len(n.Steps), nodes+1
	}
	return steps, nodes
}

func (r *Rollout) changing() []*Node {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(n *Node) bool { return len(n.Steps) == 0 })
}

// Close ends the connections, and so the nodes' locks.
func (r *Rollout) Close() {
	_ = eachNode(r.Nodes, func(n *Node) error { // nothing below fails
		if n.client != nil {
			n.client.Close()
		}
		return nil
	})
}

// holds reports whether the node has been applied with the digest before.
func (n *Node) holds(id digest.Digest) bool {
	return n.client != nil && slices.ContainsFunc(n.client.Held, func(held decl.Image) bool { return held.Digest == id })
}
