// Package rollout takes a project to its nodes, as a release, and takes it back.
//
// Planning gathers before it decides: the nodes' platforms, the images' pins and verdicts, and the
// facts of new nodes. It then renders, inspects every node, and returns a Plan.
//
// Applying owns the order of effects: every node is locked, then secrets are minted and the state
// is saved, then every node is given its images, and only then does any resource change. Each node
// confirms its change over a new connection, and if one fails, all go back.
package rollout

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"io"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

// Rollout is one command's session with some nodes: their connections, and what is known of them.
// Call Plan and then, if wanted, Apply. Close it in either case.
type Rollout struct {
	// AllAtOnce lets the running copies of a module change together. Set it before Plan.
	AllAtOnce bool
	// MoveData carries the data of the modules that change nodes. It and the rest are set before Plan too.
	MoveData    bool
	UnknownOnce UnknownOnce
	// SkipBackup runs `once` steps with no backup before them. UpgradeData lets these modules' data be rebuilt for a new image.
	SkipBackup  bool
	UpgradeData []spec.Instance

	fleet *fleet.Fleet
	// id is the release's, if there comes to be one.
	id      string
	purpose Purpose
	// nodes are the targets, in order of their names.
	nodes []*node
	// named means that the user chose the targets, so only their images are judged.
	named bool
	// rollback is nil unless the nodes return to an earlier release.
	rollback *rollback
	// abandoning are the modules that --abandon-data names.
	abandoning   []spec.Instance
	isAbandoning map[spec.Instance]bool
	// moves are the secrets that follow copied data.
	moves []secret.Move
	// inputs gain facts and digests as those are gathered.
	inputs render.Inputs
	// lock is the project's, once the images are pinned.
	lock lockfile.Lock
	// outlineKey is nil until a target has opened it.
	outlineKey state.OutlineKey
	// emptying means that the nodes have left the project.
	emptying bool
	// folderLock keeps out other applies from this checkout.
	folderLock io.Closer
	// wire starts each render of the fleet. It is a field so that a test can count them.
	wire func(render.Inputs, *yamldoc.Faults) *render.Fleet
}

// Purpose is how far a rollout is meant to go.
type Purpose int

// The purposes.
const (
	// ToPlan promotes no image.
	ToPlan Purpose = iota
	ToApply
	// toRender shows a node as an apply of the whole fleet would leave it, and contacts none.
	toRender
)

// Start returns a rollout to the named nodes, or with no names to all. It contacts no node.
func Start(ctx context.Context, f *fleet.Fleet, names []string, purpose Purpose) (*Rollout, error) {
	targets, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	if err := f.Project.State.Gaps(); err != nil {
		return nil, err
	}
	if purpose == ToApply {
		f.Project.SealState()
	}
	r := &Rollout{
		fleet:   f,
		id:      newReleaseID(),
		purpose: purpose,
		named:   len(names) > 0,
		inputs:  f.Project.Inputs(),
		wire:    render.New,
	}
	for _, name := range targets {
		platform, _ := f.Project.Platform(name)
		r.nodes = append(r.nodes, &node{connection: newConnection(f, name), architecture: platform.Architecture})
	}
	r.lookUpAddresses(ctx)
	if purpose != toRender {
		r.inputs.State = f.Vault.WithoutDueCertificates(f.Project.State, targets)
		r.markAbsent()
	}
	if err := r.requireSuppliedSecrets(); err != nil {
		return nil, err
	}
	if purpose == ToApply {
		r.folderLock, err = f.Project.Hold()
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Close ends the connections, and so the nodes' locks.
func (r *Rollout) Close() {
	visitAll(r.nodes, (*node).disconnect)
	if r.folderLock != nil {
		_ = r.folderLock.Close() // it ends with the process in any case
	}
}

// Render returns a node's declaration, and the verdicts on its images. It fails unless all are accepted.
func Render(ctx context.Context, f *fleet.Fleet, name string) (render.Rendered, []gate.Result, error) {
	r, err := Start(ctx, f, []string{name}, toRender)
	if err != nil {
		return render.Rendered{}, nil, err
	}
	defer r.Close()
	images, err := r.judgeImages(ctx)
	if err != nil {
		return render.Rendered{}, nil, err
	}
	d, err := r.makeDraft()
	if err != nil {
		return render.Rendered{}, nil, err
	}
	if err := cmp.Or(gate.Refusal(images), r.refuseSwitches(d, nil)); err != nil {
		return render.Rendered{}, images, err
	}
	r.warnOfWiring(d.rendering)
	if err := d.requireAddresses(); err != nil {
		f.Progress.Warn(err.Error())
	}
	return d.nodes[r.nodes[0].name], images, nil
}

func newReleaseID() string {
	id := make([]byte, 8)
	_, _ = rand.Read(id) // which can't fail
	return hex.EncodeToString(id)
}

func (r *Rollout) targets() []spec.Name {
	names := make([]spec.Name, len(r.nodes))
	for i, n := range r.nodes {
		names[i] = n.name
	}
	return names
}

func (r *Rollout) isTarget(name spec.Name) bool {
	_, found := slices.BinarySearchFunc(r.nodes, name, func(n *node, name spec.Name) int { return cmp.Compare(n.name, name) })
	return found
}

// otherNodes returns the project's nodes that aren't targets.
func (r *Rollout) otherNodes() []spec.Name {
	return slices.DeleteFunc(r.fleet.Project.NodeNames(), r.isTarget)
}
