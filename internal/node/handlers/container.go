package handlers

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	register(func(body *resource.Container, r resource.Resource) Handler { return container{body, r} })
}

type container struct {
	*resource.Container
	resource resource.Resource
}

func (c container) name(node machine.Reader) string { return node.Root().ContainerName(c.resource.ID) }

// inspectOwn returns the state of a resource's container, or an error if someone else's has its name.
func inspectOwn(ctx context.Context, node machine.Reader, id string) (engine.State, error) {
	name := node.Root().ContainerName(id)
	state, err := node.Container(ctx, name)
	if err == nil && state.Exists && state.Labels[machine.ResourceLabel] != id {
		err = fmt.Errorf("a container that Outfit didn't make has the name %s; rename it", name)
	}
	return state, err
}

// isCurrent goes by a label, because engines report the same container differently.
func (c container) isCurrent(state engine.State) bool {
	return state.Labels[machine.SpecLabel] == resource.Fingerprint(c.Container).String() && c.publishesAsDeclared(state)
}

// staleMount returns a mounted path that was deleted or replaced on the node, while the container keeps the old one.
func (c container) staleMount(node machine.Reader, state engine.State) resource.Path {
	for _, source := range c.resource.Mounts() {
		if slices.Contains(state.DeletedMounts, path.Base(string(source))) {
			return source
		}
	}
	if slices.Contains(state.DeletedMounts, c.name(node)) { // its hosts file is named after it
		return resource.HostsPath
	}
	return ""
}

func (c container) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	state, err := inspectOwn(ctx, node, c.resource.ID)
	observation := plan.Observation{Exists: state.Exists}
	if err != nil {
		return observation, err
	}
	stale := c.staleMount(node, state)
	observation.Outdated = state.Running() && (!c.isCurrent(state) || stale != "")
	switch {
	case !state.Running():
		observation.Differences = []string{containerProblem(state)}
	case !c.publishesAsDeclared(state):
		observation.Differences = []string{"it must be replaced, because a port is opened to other machines or closed to them"}
	case !c.isCurrent(state):
		observation.Differences = []string{"it was made from another definition"}
	case stale != "":
		observation.Differences = []string{fmt.Sprintf("its mount %s was deleted or replaced after it started", stale)}
	case needsBootUnit(ctx, node) && !hasBootUnit(node):
		observation.Differences = []string{"it would not start at boot"}
	}
	return observation, nil
}

func containerProblem(state engine.State) string {
	switch {
	case !state.Exists:
		return "it is missing"
	case state.Running():
		return ""
	case state.Status == engine.Exited:
		return fmt.Sprintf("it is stopped (exit status %d)", state.ExitCode)
	case state.Status == engine.Restarting:
		return fmt.Sprintf("it is restarting (exit status %d)", state.ExitCode)
	default:
		return "it is " + string(state.Status)
	}
}

func (c container) Apply(ctx context.Context, node machine.Writer, step plan.Step) error {
	state, err := inspectOwn(ctx, node, c.resource.ID)
	if err != nil {
		return err
	}
	spec, err := containerSpec(ctx, node, c.resource, *c.Container)
	if err != nil {
		return err
	}
	if err := c.guard(ctx, node, &spec); err != nil {
		return err
	}
	// Once the old container is stopped, a lost connection must not leave the node with none.
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	if err := c.freePorts(ctx, node); err != nil {
		return err
	}
	upToDate := c.isCurrent(state) && state.Running() && c.staleMount(node, state) == ""
	if step.Restart || !upToDate {
		if err := c.stopThenStart(ctx, node, spec, state); err != nil {
			return err
		}
	}
	return ensureBootUnit(ctx, node)
}

// freePorts stops the containers that publish a port which this one takes over. Their own steps
// come later, and give them other ports.
func (c container) freePorts(ctx context.Context, node machine.Writer) error {
	holders, err := c.portHolders(ctx, node)
	if err != nil {
		return err
	}
	// A revert keeps a module with `revert: false` as it is, on the ports that it has taken.
	for _, declared := range node.Declaration().Resources {
		if slices.Contains(holders, declared.ID) && c.clashesWith(declared.Ports()) {
			return fmt.Errorf("%s keeps a port that it needs", declared.ID)
		}
	}
	for _, id := range holders {
		node.Notef("stopping %s, whose port goes to %s", id, c.resource.ID)
		if err := node.StopContainer(ctx, node.Root().ContainerName(id)); err != nil {
			return err
		}
	}
	return nil
}

// portHolders asks the engine, because a pending resource may still have the container of an earlier definition.
func (c container) portHolders(ctx context.Context, node machine.Reader) ([]string, error) {
	if len(c.Ports) == 0 {
		return nil, nil
	}
	var ids []string
	for _, entry := range node.Entries() {
		other := entry.Resource
		mayHold := entry.Pending || c.clashesWith(other.Ports())
		if !resource.Is[*resource.Container](other) || other.ID == c.resource.ID || !mayHold {
			continue
		}
		state, err := node.Container(ctx, node.Root().ContainerName(other.ID))
		if err != nil {
			return nil, err
		}
		if state.Labels[machine.ResourceLabel] == other.ID && c.clashesWith(state.Ports) {
			ids = append(ids, other.ID)
		}
	}
	return ids, nil
}

func (c container) clashesWith(ports []resource.Port) bool {
	return slices.ContainsFunc(ports, func(held resource.Port) bool { return slices.ContainsFunc(c.Ports, held.Clashes) })
}

// stopThenStart replaces the container, or only restarts it if its definition is current.
func (c container) stopThenStart(ctx context.Context, node machine.Writer, spec engine.Spec, state engine.State) error {
	if err := node.StopContainer(ctx, spec.Name); err != nil {
		return err
	}
	if c.isCurrent(state) {
		// A restarted container keeps what it wrote. If it can't start, as when its network has gone, it is made anew.
		if err := node.StartContainer(ctx, spec.Name); err == nil {
			return nil
		}
	}
	if err := node.RemoveContainer(ctx, spec.Name); err != nil {
		return err
	}
	if err := node.CreateContainer(ctx, spec); err != nil {
		return err
	}
	return node.StartContainer(ctx, spec.Name)
}

func (c container) Remove(ctx context.Context, node machine.Writer) error {
	return removeFromEngine(ctx, node, c.resource)
}

// removeFromEngine removes a resource's container, and what no other container needs. Volumes stay.
func removeFromEngine(ctx context.Context, node machine.Writer, r resource.Resource) error {
	if err := discardContainer(ctx, node, r.ID); err != nil {
		return err
	}
	if err := node.RemoveContainerHosts(node.Root().ContainerName(r.ID)); err != nil {
		return err
	}
	if err := node.RemoveContainerGuard(node.Root().ContainerName(r.ID)); err != nil {
		return err
	}
	var networkInUse, bootUnitInUse bool
	for _, entry := range node.Entries() {
		other := entry.Resource
		if other.Key() == r.Key() || !other.NeedsEngine() {
			continue
		}
		if _, usesImage := other.Image(); usesImage && other.Module() == r.Module() {
			networkInUse = true
		}
		if resource.Is[*resource.Container](other) {
			bootUnitInUse = true
		}
	}
	if !networkInUse {
		if err := node.RemoveModuleNetwork(ctx); err != nil {
			node.Warnf("the network %s stays: %v", node.Root().NetworkName(r.Module()), err)
		}
	}
	if bootUnitInUse {
		return nil
	}
	return removeBootUnit(ctx, node)
}

func discardContainer(ctx context.Context, node machine.Writer, id string) error {
	state, err := inspectOwn(ctx, node, id)
	if err != nil || !state.Exists {
		return err
	}
	name := node.Root().ContainerName(id)
	if err := node.StopContainer(ctx, name); err != nil {
		return err
	}
	return node.RemoveContainer(ctx, name)
}

func (c container) State(ctx context.Context, node machine.Reader) (WorkloadState, error) {
	state, err := inspectOwn(ctx, node, c.resource.ID)
	return WorkloadState{
		Problem:  containerProblem(state),
		Start:    fmt.Sprint(state.Started.UnixNano(), "/", state.Restarts),
		Started:  state.Started,
		Restarts: state.Restarts,
	}, err
}

func (c container) Check(ctx context.Context, node machine.Reader, check resource.Check) error {
	return node.Check(ctx, check, c.name(node))
}

func (c container) Log(ctx context.Context, node machine.Reader, span tail.Span, output io.Writer) error {
	return node.ContainerLog(ctx, c.name(node), span, output)
}
