package change

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Engine connects the first time that it is needed, and then gives the same answer until DisconnectEngine.
func (n *Node) Engine(ctx context.Context) (engine.Engine, error) {
	n.engineLock.Lock()
	defer n.engineLock.Unlock()
	if n.engine != nil || n.engineErr != nil {
		return n.engine, n.engineErr
	}
	required := ""
	if slices.ContainsFunc(n.Record.Resources(), resource.Resource.NeedsEngine) {
		required = n.Record.Engine
	}
	connected, err := n.options.Connect(ctx, required)
	n.engine = connected
	if ctx.Err() == nil { // a probe's short deadline says nothing of the engine
		n.engineErr = err
	}
	return connected, err
}

// DisconnectEngine is for when the engine's service may have been restarted or repaired.
func (n *Node) DisconnectEngine() {
	n.engineLock.Lock()
	defer n.engineLock.Unlock()
	if n.engine != nil {
		n.engine.Close()
	}
	n.engine = nil
	n.engineErr = nil
}

// ConnectedEngine returns the engine's name if something has needed the engine, and otherwise "".
func (n *Node) ConnectedEngine() string {
	n.engineLock.Lock()
	defer n.engineLock.Unlock()
	if n.engine == nil {
		return ""
	}
	return n.engine.Name()
}

// EngineName implements machine.Reader.
func (n *Node) EngineName(ctx context.Context) (string, error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return "", err
	}
	return e.Name(), nil
}

// Container implements machine.Reader.
func (n *Node) Container(ctx context.Context, name string) (engine.State, error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return engine.State{}, err
	}
	return e.Inspect(ctx, name)
}

// ContainersOf implements machine.Reader. Nodes with a root share an engine, so the name counts too.
func (n *Node) ContainersOf(ctx context.Context, id string) ([]string, error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return nil, err
	}
	names, err := e.Labelled(ctx, machine.ResourceLabel, id)
	return slices.DeleteFunc(names, func(name string) bool { return !n.Root().IsContainerOf(id, name) }), err
}

// ContainerLog implements machine.Reader.
func (n *Node) ContainerLog(ctx context.Context, name string, span tail.Span, output io.Writer) error {
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	return e.Log(ctx, name, span, output)
}

func (n *Node) exec(ctx context.Context, name string, command engine.Command, output io.Writer) error {
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	return e.Exec(ctx, name, command, output)
}

// CreateContainer implements machine.Writer.
func (s *Step) CreateContainer(ctx context.Context, spec engine.Spec) error {
	e, err := s.node.Engine(ctx)
	if err != nil {
		return err
	}
	labels := map[string]string{}
	maps.Copy(labels, spec.OwnLabels)
	labels[machine.ResourceLabel] = s.resource.ID
	spec.OwnLabels = labels
	return e.Create(ctx, spec)
}

// StartContainer implements machine.Writer.
func (s *Step) StartContainer(ctx context.Context, name string) error {
	return s.changeContainer(ctx, name, engine.Engine.Start)
}

// StopContainer implements machine.Writer.
func (s *Step) StopContainer(ctx context.Context, name string) error {
	return s.changeContainer(ctx, name, engine.Engine.Stop)
}

// RemoveContainer implements machine.Writer.
func (s *Step) RemoveContainer(ctx context.Context, name string) error {
	return s.changeContainer(ctx, name, engine.Engine.Remove)
}

// changeContainer makes sure that the journal has the container's resource as pending, and then acts.
func (s *Step) changeContainer(ctx context.Context, name string, act func(engine.Engine, context.Context, string) error) error {
	e, err := s.node.Engine(ctx)
	if err != nil {
		return err
	}
	state, err := e.Inspect(ctx, name)
	if err != nil {
		return err
	}
	if owner := state.Labels[machine.ResourceLabel]; state.Exists && owner != s.resource.ID {
		owns := func(entry *journal.Entry) bool { return entry.Resource.ID == owner && entry.Resource.NeedsEngine() }
		if !slices.ContainsFunc(s.node.Record.Ordered(), owns) {
			return fmt.Errorf("a container that Outfit didn't make has the name %s; rename it", name)
		}
		if err := s.displace(owns); err != nil {
			return err
		}
	}
	return act(e, ctx, name)
}

// Halt stops another resource's containers or service, which a later step or a revert starts again.
func (s *Step) Halt(ctx context.Context, r resource.Resource) error {
	if service, isService := r.Body.(*resource.Service); isService {
		if err := s.displace(func(entry *journal.Entry) bool { return entry.Resource.Key() == r.Key() }); err != nil {
			return err
		}
		return s.node.Host.Systemctl(ctx, "stop", service.Name)
	}
	names, err := s.ContainersOf(ctx, r.ID)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := s.StopContainer(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// WaitContainer implements machine.Writer.
func (s *Step) WaitContainer(ctx context.Context, name string) error {
	e, err := s.node.Engine(ctx)
	if err != nil {
		return err
	}
	return e.Wait(ctx, name)
}

// RemoveModuleNetwork implements machine.Writer.
func (s *Step) RemoveModuleNetwork(ctx context.Context) error {
	e, err := s.node.Engine(ctx)
	if err != nil {
		return err
	}
	return e.RemoveNetwork(ctx, s.Root().NetworkName(s.resource.Module()))
}
