package rollout

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const parallelLookups = 32

// lookUpAddresses finds the targets' addresses, and those of the other nodes that the state lacks.
func (r *Rollout) lookUpAddresses(ctx context.Context) {
	names := filter(r.fleet.Project.NodeNames(), func(name spec.Name) bool {
		facts := r.inputs.Facts[name]
		mayHaveMoved := facts.Written != "" && facts.Written != facts.Address.String()
		return !facts.Address.IsValid() || mayHaveMoved && r.isTarget(name)
	})
	found := parallel.Map(names, parallelLookups, func(name spec.Name) state.Location {
		return r.fleet.LookUp(ctx, name, r.inputs.Facts[name].Location)
	})
	for i, name := range names {
		facts := r.inputs.Facts[name]
		facts.Location = found[i]
		r.inputs.Facts[name] = facts
	}
}

// markAbsent notes the nodes that aren't enrolled, and that this rollout won't enrol.
func (r *Rollout) markAbsent() {
	for _, name := range r.otherNodes() {
		facts := r.inputs.Facts[name]
		facts.Absent = !r.isEnrolled(name)
		r.inputs.Facts[name] = facts
	}
}

func (r *Rollout) isEnrolled(name spec.Name) bool { return r.inputs.State.Nodes[name].Enrolled() }

func (r *Rollout) isAbsent(name spec.Name) bool { return r.inputs.Facts[name].Absent }

// requireSuppliedSecrets finds a missing secret before any image is fetched or node contacted.
// Credentials wait for the render, because they depend on the bindings.
func (r *Rollout) requireSuppliedSecrets() error {
	wants := map[spec.Name]render.Wants{}
	for _, n := range r.nodes {
		secrets := filter(r.fleet.Project.Wants[n.name].Secrets, state.Secret.IsSupplied)
		wants[n.name] = render.Wants{Secrets: secrets}
	}
	_, err := r.fleet.Vault.Survey(r.inputs.State, wants, r.isAbsent)
	return err
}

// askArchitectures asks the nodes that use images, and whose architecture the state lacks.
// It leaves a fresh node untouched, since its images may yet be rejected.
func (r *Rollout) askArchitectures(ctx context.Context) error {
	unknown := filter(r.nodes, func(n *node) bool {
		return n.architecture == "" && len(r.fleet.Project.Uses[n.name].Images) > 0
	})
	return eachNode(unknown, func(n *node) error {
		if len(unknown) > maxKeptOpen {
			defer n.disconnect()
		}
		err := n.connect(ctx, ssh.Options{UnlessFresh: true})
		if fresh, isFresh := errors.AsType[ssh.FreshError](err); isFresh {
			n.architecture = fresh.Architecture
			// If the rollout is refused, `outfit waive` must judge the same platforms.
			err := r.fleet.Gate.Prepare()
			r.fleet.Gate.NoteArchitecture(n.name, n.architecture)
			return err
		}
		n.architecture = n.hello().Architecture
		return err
	})
}

// gatherFacts asks the nodes for what rendering and admission need, and the state can't tell.
// Usually that is only the new nodes, so a known one costs a single request: its inspection.
func (r *Rollout) gatherFacts(ctx context.Context, images []gate.Result) error {
	unaccepted := filter(images, func(image gate.Result) bool { return !image.Accepted() })
	if len(unaccepted) == 0 {
		newNodes := filter(r.nodes, func(n *node) bool { return !r.isEnrolled(n.name) })
		return r.survey(ctx, newNodes, ssh.Options{})
	}
	// The rollout may be refused, so no agent is put on a fresh node yet.
	users := filter(r.nodes, func(n *node) bool {
		return slices.ContainsFunc(unaccepted, func(image gate.Result) bool {
			return image.Digest != "" && slices.Contains(r.fleet.Project.Uses[n.name].Images, image.Name)
		})
	})
	return r.survey(ctx, users, ssh.Options{UnlessFresh: true})
}

// survey learns some nodes' facts and present resources. It sends them nothing of the project.
func (r *Rollout) survey(ctx context.Context, nodes []*node, options ssh.Options) error {
	var merging sync.Mutex
	return eachNode(nodes, func(n *node) error {
		if len(nodes) > maxKeptOpen {
			defer n.disconnect()
		}
		err := n.connect(ctx, options)
		if errors.Is(err, ssh.ErrFresh) {
			return nil
		}
		if err != nil {
			return err
		}
		report, err := n.client.Inspect(ctx, resource.Declaration{Version: resource.Version})
		if err != nil {
			return err
		}
		n.applied = report.Applied
		merging.Lock()
		defer merging.Unlock()
		r.mergeNodeFacts(n, report.Machine)
		return nil
	})
}

// mergeNodeFacts takes in what only the node could tell. It reports whether its address or SSH ports are news.
func (r *Rollout) mergeNodeFacts(n *node, machine plan.Machine) (changed bool) {
	facts := r.inputs.Facts[n.name]
	if !facts.Address.IsValid() && n.spec().Address == "" && machine.Address.IsValid() {
		facts.Address = machine.Address
		changed = true
	}
	if len(machine.SSHPorts) > 0 {
		changed = changed || !slices.Equal(facts.SSH(), machine.SSHPorts)
		facts.SSHPorts = machine.SSHPorts
	}
	facts.Busy = machine.Busy
	r.inputs.Facts[n.name] = facts
	return changed
}

// publishesAny reports whether a resource publishes one of the machine's ports.
func publishesAny(resources []resource.Resource, ports []resource.Socket) bool {
	for _, item := range resources {
		for _, port := range item.Ports() {
			if slices.Contains(ports, port.Outside()) {
				return true
			}
		}
	}
	return false
}
