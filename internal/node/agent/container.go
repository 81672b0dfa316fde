package agent

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

type container struct {
	*resource.Container
	resource resource.Resource
}

// inspectContainer returns the state of a resource's container, or an error if someone
// else's has its name.
func (n *node) inspectContainer(ctx context.Context, id string) (engine.State, error) {
	e, err := n.connectEngine(ctx)
	if err != nil {
		return engine.State{}, err
	}
	state, err := e.Inspect(ctx, n.containerName(id))
	if err == nil && state.Exists && state.Labels[resourceLabel] != id {
		err = fmt.Errorf("a container that Outfit didn't make has the name %s; rename it", n.containerName(id))
	}
	return state, err
}

// isCurrent goes by a label, because engines report the same container differently.
func (c container) isCurrent(state engine.State) bool {
	return state.Labels[specLabel] == resource.Fingerprint(c.Container).String()
}

// staleMount returns a path of which the container still has a copy that the node doesn't.
func (c container) staleMount(n *node, state engine.State) resource.Path {
	for _, source := range c.resource.Mounts() {
		if slices.Contains(state.DeletedMounts, path.Base(string(source))) {
			return source
		}
	}
	if slices.Contains(state.DeletedMounts, n.containerName(c.resource.ID)) {
		return hostsPath
	}
	return ""
}

func (c container) observe(ctx context.Context, n *node) (plan.Observation, error) {
	state, err := n.inspectContainer(ctx, c.resource.ID)
	observation := plan.Observation{Exists: state.Exists}
	switch stale := c.staleMount(n, state); {
	case err != nil:
	case !state.Exists || !state.Running():
		observation.Differences = []string{containerProblem(state)}
	case !c.isCurrent(state):
		observation.Differences = []string{"it was made from another definition"}
	case stale != "":
		observation.Differences = []string{fmt.Sprintf("its mount %s was deleted or replaced after it started", stale)}
	case n.needsBootUnit() && !n.hasBootUnit():
		observation.Differences = []string{"it would not start at boot"}
	}
	return observation, err
}

func containerProblem(state engine.State) string {
	switch {
	case !state.Exists:
		return "it is missing"
	case state.Running():
		return ""
	case state.Status == "exited" || state.Status == "stopped":
		return fmt.Sprintf("it is stopped (exit status %d)", state.ExitCode)
	default:
		return "it is " + state.Status
	}
}

func (c container) apply(ctx context.Context, w *work, step plan.Step) error {
	state, err := w.inspectContainer(ctx, c.resource.ID)
	if err != nil {
		return err
	}
	spec, err := w.specOf(c.resource, *c.Container)
	if err != nil {
		return err
	}
	// Once the old container is stopped, a lost connection must not leave the node with none.
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := c.freePorts(ctx, w); err != nil {
		return err
	}
	if err := c.start(ctx, w, spec, state, step.Restart || c.staleMount(w.node, state) != ""); err != nil {
		return err
	}
	return w.ensureBootUnit(ctx)
}

// freePorts stops the containers that hold a port which this one takes over. Rendering
// has made sure that they give it up, so their own steps are still to come.
func (c container) freePorts(ctx context.Context, w *work) error {
	for _, entry := range w.record.Ordered() {
		other, isContainer := entry.Resource.Body.(*resource.Container)
		if !isContainer || entry.Resource.Key() == c.resource.Key() {
			continue
		}
		if slices.ContainsFunc(other.Ports, func(held resource.Port) bool { return slices.ContainsFunc(c.Ports, held.Clashes) }) {
			w.note("stopping %s, whose port goes to %s", entry.Resource.ID, c.resource.ID)
			if err := w.engine.Stop(ctx, w.containerName(entry.Resource.ID)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c container) start(ctx context.Context, w *work, spec engine.Spec, state engine.State, restart bool) error {
	if c.isCurrent(state) && state.Running() && !restart {
		return nil
	}
	if err := w.engine.Stop(ctx, spec.Name); err != nil {
		return err
	}
	// One that is only stopped keeps what it wrote, unless its network or the like has gone.
	if c.isCurrent(state) && w.engine.Start(ctx, spec.Name) == nil {
		return nil
	}
	if err := w.engine.Remove(ctx, spec.Name); err != nil {
		return err
	}
	if err := w.engine.Create(ctx, spec); err != nil {
		return err
	}
	return w.engine.Start(ctx, spec.Name)
}

func (c container) remove(ctx context.Context, w *work) error {
	if err := w.discardContainer(ctx, c.resource.ID); err != nil {
		return err
	}
	if err := w.dropNames(c.resource.ID); err != nil {
		return err
	}
	moduleHasOthers, nodeHasOthers := false, false
	for key, entry := range w.record.Entries {
		if key != c.resource.Key() && entry.Resource.NeedsEngine() {
			_, usesImage := entry.Resource.Image()
			moduleHasOthers = moduleHasOthers || usesImage && entry.Resource.Module() == c.resource.Module()
			nodeHasOthers = nodeHasOthers || entry.Resource.Body.Type() == "container"
		}
	}
	if !moduleHasOthers {
		network := w.engineName(c.resource.Module())
		if err := w.engine.RemoveNetwork(ctx, network); err != nil {
			w.warn("the network %s stays: %v", network, err)
		}
	}
	if !nodeHasOthers {
		return w.removeBootUnit(ctx)
	}
	return nil
}

func (w *work) discardContainer(ctx context.Context, id string) error {
	state, err := w.inspectContainer(ctx, id)
	if err != nil || !state.Exists {
		return err
	}
	if err := w.engine.Stop(ctx, w.containerName(id)); err != nil {
		return err
	}
	return w.engine.Remove(ctx, w.containerName(id))
}

func (c container) life(ctx context.Context, n *node) (life, error) {
	state, err := n.inspectContainer(ctx, c.resource.ID)
	return life{containerProblem(state), strconv.Itoa(state.Restarts)}, err
}

func (c container) exec(ctx context.Context, n *node, command []string, output io.Writer) error {
	return n.engine.Exec(ctx, n.containerName(c.resource.ID), command, "", nil, output)
}

func (c container) log(ctx context.Context, n *node, span tail.Span, output io.Writer) error {
	if n.engine == nil {
		return n.engineErr
	}
	return n.engine.Log(ctx, n.containerName(c.resource.ID), span, output)
}
