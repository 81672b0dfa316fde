package handlers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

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

// inspectOwn returns the state of one of a resource's containers, or an error if someone else's has its name.
func inspectOwn(ctx context.Context, node machine.Reader, id, name string) (engine.State, error) {
	state, err := node.Container(ctx, name)
	if err == nil && state.Exists && state.Labels[machine.ResourceLabel] != id {
		err = fmt.Errorf("a container that Outfit didn't make has the name %s; rename it", name)
	}
	return state, err
}

// inspectAll returns the state of each container that a resource has, whether or not it is declared or runs.
func inspectAll(ctx context.Context, node machine.Reader, id string) (map[string]engine.State, error) {
	names, err := node.ContainersOf(ctx, id)
	if err != nil {
		return nil, err
	}
	states := map[string]engine.State{}
	for _, name := range append(names, node.Root().ContainerName(id)) {
		if states[name].Exists {
			continue
		}
		state, err := inspectOwn(ctx, node, id, name)
		if err != nil {
			return nil, err
		}
		if state.Exists {
			states[name] = state
		}
	}
	return states, nil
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

// isStale reports whether a step must make, replace or restart one of the containers.
func (c container) isStale(node machine.Reader, step plan.Step, state engine.State) bool {
	return step.Restart || !c.isCurrent(state) || !state.Running() || c.staleMount(node, state) != ""
}

func (c container) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	var observation plan.Observation
	for _, replica := range c.replicas(node) {
		state, err := replica.inspect(ctx, node)
		observation.Exists = observation.Exists || state.Exists
		if err != nil {
			return observation, err
		}
		observation.Outdated = observation.Outdated || state.Running() && c.isStale(node, plan.Step{}, state)
		if difference := c.difference(node, state); difference != "" {
			observation.Differences = append(observation.Differences, replica.about(difference))
		}
	}
	if len(observation.Differences) > 0 {
		return observation, nil
	}
	if difference := c.redirectDifference(ctx, node); difference != "" {
		observation.Differences = []string{difference}
	} else if needsBootUnit(ctx, node) && !hasBootUnit(node) {
		observation.Differences = []string{"it would not start at boot"}
	}
	return observation, nil
}

// difference says how one of the containers isn't as declared, or returns "".
func (c container) difference(node machine.Reader, state engine.State) string {
	switch stale := c.staleMount(node, state); {
	case !state.Running():
		return containerProblem(state)
	case !c.publishesAsDeclared(state):
		return "it must be replaced, because a port is opened to other machines or closed to them"
	case !c.isCurrent(state):
		return "it was made from another definition"
	case stale != "":
		return fmt.Sprintf("its mount %s was deleted or replaced after it started", stale)
	default:
		return ""
	}
}

// redirectDifference says why connections don't go to just the declared replicas, or returns "".
func (c container) redirectDifference(ctx context.Context, node machine.Reader) string {
	redirect := node.Entry(c.resource.Key()).Redirect
	var declared []string
	for _, replica := range c.replicas(node) {
		declared = append(declared, replica.Name)
	}
	slices.Sort(declared)
	switch {
	case c.ReplicaCount() == 1 && redirect.IsZero():
		return ""
	case slices.Contains(redirect.Serving, node.Root().StandInName(c.resource.ID)):
		return "a swap was cut short, and its stand-in still serves"
	case len(redirect.Serving) > len(declared):
		return fmt.Sprintf("it has %d replicas", len(redirect.Serving))
	case c.ReplicaCount() == 1:
		return "a swap was cut short"
	case !slices.Equal(redirect.Serving, declared):
		return "not all of its replicas get connections"
	case c.SpreadsConnections() && !node.RedirectsLoaded(ctx):
		return "its connections aren't spread, since the table " + resource.RedirectTable + " isn't loaded, or wouldn't be at boot"
	default:
		return ""
	}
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
	states, err := inspectAll(ctx, node, c.resource.ID)
	if err != nil {
		return err
	}
	hosts, _ := node.ContainerHosts(c.name(node)) // one that can't be read isn't put back
	spec, err := containerSpec(ctx, node, c.resource, *c.Container)
	if err != nil {
		return err
	}
	if err := c.guard(ctx, node, &spec); err != nil {
		return err
	}
	// Once the old container is stopped, a lost connection must not leave the node with none.
	ctx, cancel := c.uninterrupted(ctx)
	defer cancel()
	if err := c.freePorts(ctx, node); err != nil {
		return err
	}
	if c.needsSwap(node, step, states) {
		err = c.newSwap(node, step, spec, states).run(ctx)
	} else {
		err = c.stopThenStart(ctx, node, step, spec, states[spec.Name])
	}
	if _, untouched := errors.AsType[UntouchedError](err); untouched && hosts.Exists {
		_, hostsErr := node.WriteContainerHosts(spec.Name, hosts) // the old container has the same file mounted
		return errors.Join(err, hostsErr)
	} else if err != nil {
		return err
	}
	ctx, cancel = machine.Uninterrupted(ctx) // many replicas may have taken long
	defer cancel()
	return ensureBootUnit(ctx, node)
}

// uninterrupted is machine.Uninterrupted, with the time that one of the containers may take to stop on top.
func (c container) uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := machine.StepTimeout
	if c.StopTimeout != nil {
		limit += time.Duration(*c.StopTimeout)
	}
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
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

// stopThenStart brings a resource's one container up to date.
func (c container) stopThenStart(ctx context.Context, node machine.Writer, step plan.Step, spec engine.Spec, state engine.State) error {
	// Another resource's replicas may have had one of the ports, and a swap that was cut short may have left a pin.
	if err := c.clearRedirect(ctx, node); err != nil || !c.isStale(node, step, state) {
		return err
	}
	restarted, err := c.restartOrRemove(ctx, node, spec.Name, state)
	if err != nil || restarted {
		return err
	}
	return createAndStart(ctx, node, spec)
}

// clearRedirect leaves the published ports and the name to the engine.
func (c container) clearRedirect(ctx context.Context, node machine.Writer) error {
	pins := pinsOf(node, c.resource)
	return errors.Join(pins.set(node, nil), node.SetRedirect(ctx, resource.Redirect{}))
}

// restartOrRemove stops a container. It starts that again if its definition is current, and otherwise removes it.
func (c container) restartOrRemove(ctx context.Context, node machine.Writer, name string, state engine.State) (restarted bool, _ error) {
	if !state.Exists {
		return false, nil
	}
	if err := node.StopContainer(ctx, name); err != nil {
		return false, err
	}
	// A restarted container keeps what it wrote. If it can't start, as when its network has gone, it is made anew.
	if c.isCurrent(state) && node.StartContainer(ctx, name) == nil {
		return true, nil
	}
	return false, node.RemoveContainer(ctx, name)
}

func createAndStart(ctx context.Context, node machine.Writer, spec engine.Spec) error {
	if err := node.CreateContainer(ctx, spec); err != nil {
		return err
	}
	return node.StartContainer(ctx, spec.Name)
}

func (c container) Remove(ctx context.Context, node machine.Writer) error {
	states, err := inspectAll(ctx, node, c.resource.ID)
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(states))) {
		if err := discardContainer(ctx, node, c.resource.ID, name); err != nil {
			return err
		}
	}
	if err := c.clearRedirect(ctx, node); err != nil {
		return err
	}
	return removeFromEngine(ctx, node, c.resource)
}

// removeFromEngine removes a resource's container, and what no other container needs. Volumes stay.
func removeFromEngine(ctx context.Context, node machine.Writer, r resource.Resource) error {
	if err := discardContainer(ctx, node, r.ID, node.Root().ContainerName(r.ID)); err != nil {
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

func discardContainer(ctx context.Context, node machine.Writer, id, name string) error {
	state, err := inspectOwn(ctx, node, id, name)
	if err != nil || !state.Exists {
		return err
	}
	if err := node.StopContainer(ctx, name); err != nil {
		return err
	}
	return node.RemoveContainer(ctx, name)
}
