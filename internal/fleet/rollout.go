package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/plan"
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
	// Release is set by an Apply that made one. Restores is the number of the one that a rollback returns to.
	Release  *state.Release `json:"release,omitempty"`
	Restores int            `json:"restores,omitempty"`

	fleet *Fleet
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
	// FailedAt is the id of the step that didn't finish, and Reverted what the node took back.
	FailedAt string          `json:"failed_at,omitempty"`
	Reverted *decl.Reversion `json:"reverted,omitempty"`

	link
	rendered render.Rendered
	// setup is the one that a rollback returns it to.
	setup     string
	enrolling bool
	attested  Attested
	// previous is the release that the plan found.
	previous decl.Release
	// lagging means that the state has a later one for it, as when it was restored from a backup.
	lagging bool
	// due are the steps that the node is given now: those before the last wave, or that wave's. Of
	// those, ran are done, and begunAt were when its connection was given the rest.
	due          []plan.Step
	ran, begunAt int
	// partial means that Steps only revive the engine.
	partial bool
	// touched means that it may have begun the release.
	touched, reverting bool
	failure            error
}

func (n *Node) takesPart() bool { return len(n.Steps) > 0 || n.needsConfirming() }

// needsConfirming is true of a node that must get a release even if it has no step, to end the one that it has.
func (n *Node) needsConfirming() bool {
	return n.previous.Unsettled() || n.previous.Stage == decl.Stopped || n.lagging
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
	// Reverted was changed, and is back at its last release.
	Reverted Outcome = "reverted"
	// Stopped has some of a release that failed.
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
func (f *Fleet) start(ctx context.Context, names []string, purpose Purpose) (*Rollout, error) {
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

// holds reports whether the node has been applied with the digest before.
func (n *Node) holds(id digest.Digest) bool {
	return slices.ContainsFunc(n.hello().Held, func(held decl.Image) bool { return held.Digest == id })
}
