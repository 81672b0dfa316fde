// Package rollout takes a project to its nodes. It owns the order of effects: images are
// judged, then every node is inspected and locked, then secrets are minted and the state is
// saved, then every node is given its images, and only then does any resource change. Each node
// confirms its change over a new connection, and if one fails, all go back.
package rollout

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

// Rollout is one pass over some nodes: Judge, Plan and then, if wanted, Apply.
type Rollout struct {
	Images   []gate.Result   `json:"images"`
	Nodes    []*Node         `json:"nodes"`
	Bindings []render.Change `json:"bindings"`
	// Minted names the new secrets, and Issued the new certificates.
	Minted []string            `json:"minted"`
	Issued []string            `json:"issued"`
	Admins secret.AdminChanges `json:"admins"`
	// Behind are the other nodes that this leaves needing an apply.
	Behind []spec.Name `json:"behind"`
	// Release is set by an Apply that made one. Restores is the number of the one that a rollback returns to.
	Release  *state.Release `json:"release,omitempty"`
	Restores int            `json:"restores,omitempty"`

	fleet *fleet.Fleet
	// id is the release's, if there comes to be one.
	id       string
	applying bool
	pace     Pace
	// folderLock keeps out other applies from this checkout, and holding counts the nodes that are held.
	folderLock io.Closer
	holding    int
	inputs     render.Inputs
	wiring     *render.Fleet
	// next is the state that an apply saves, once work has been done to it.
	next state.State
	work *secret.Work
}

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
func Judge(ctx context.Context, f *fleet.Fleet, names []string, purpose Purpose) (*Rollout, error) {
	r, err := start(ctx, f, names, purpose)
	if err != nil {
		return nil, err
	}
	if err := r.judge(ctx, len(names) > 0, purpose); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rollout) judge(ctx context.Context, onlyUsed bool, purpose Purpose) (err error) {
	f := r.fleet
	images := f.Project.Images()
	if onlyUsed {
		if images, err = f.Project.ImagesNamed(slices.Collect(maps.Keys(r.users()))); err != nil {
			return err
		}
	}
	pins, err := f.Gate.Lock(ctx, images)
	if err != nil {
		return err
	}
	judge := f.Gate.Mirror
	if purpose == ToPlan {
		judge = f.Gate.Judge
	}
	if r.Images, err = judge(ctx, pins, images); err != nil || len(r.Images) == 0 {
		return err
	}
	r.inputs.Digests = map[string]digest.Digest{}
	for _, result := range r.Images {
		r.inputs.Digests[result.Name] = result.Digest
	}
	return r.wire()
}

// start wires the nodes, so that what can't be is found before any image is fetched.
func start(ctx context.Context, f *fleet.Fleet, names []string, purpose Purpose) (*Rollout, error) {
	targets, err := f.Project.Nodes(names)
	if err = cmp.Or(err, f.Project.State.Gaps()); err != nil {
		return nil, err
	}
	r := &Rollout{fleet: f, id: newReleaseID(), Nodes: []*Node{}, Behind: []spec.Name{}, inputs: f.Project.Inputs(), applying: purpose == ToApply}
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
	if err = r.wire(); err == nil && r.applying {
		r.folderLock, err = f.Project.Hold()
	}
	return r, err
}

func newReleaseID() string {
	id := make([]byte, 8)
	_, _ = rand.Read(id) // which can't fail
	return hex.EncodeToString(id)
}

// users returns the nodes that use each image, by its name.
func (r *Rollout) users() map[string][]*Node {
	users := map[string][]*Node{}
	for _, n := range r.Nodes {
		for _, used := range resource.Images(n.rendered.Resources) {
			users[used.Name] = append(users[used.Name], n)
		}
	}
	return users
}

// Declaration returns the first node's declaration, if all its images are admitted.
func (r *Rollout) Declaration() (resource.Declaration, error) {
	if err := gate.Refusal(r.Images); err != nil {
		return resource.Declaration{}, err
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
	return r.only(func(n *Node) bool { return len(n.Steps) > 0 })
}

// Close ends the connections, and so the nodes' locks.
func (r *Rollout) Close() {
	_ = eachNode(r.Nodes, func(n *Node) error { // nothing below fails
		n.hangUp()
		return nil
	})
	if r.folderLock != nil {
		_ = r.folderLock.Close() // it ends with the process in any case
	}
}
