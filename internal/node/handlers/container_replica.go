package handlers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Replica is one of a resource's containers, as a Workload of its own.
type Replica struct {
	// Name is the engine's. Number counts from 1, and is 0 for a stand-in.
	Name   string
	Number int
	of     container
}

// Replicas returns the containers that r declares, whether or not they run. It returns none unless r is a container.
func Replicas(node machine.Reader, r resource.Resource) []Replica {
	body, isContainer := r.Body.(*resource.Container)
	if !isContainer {
		return nil
	}
	return container{body, r}.replicas(node)
}

// ReplicaNamed returns the container of r that has a name. It may be the stand-in.
func ReplicaNamed(node machine.Reader, r resource.Resource, name string) Replica {
	replicas := Replicas(node, r)
	if at := slices.IndexFunc(replicas, func(replica Replica) bool { return replica.Name == name }); at >= 0 {
		return replicas[at]
	}
	return Replica{Name: name, of: replicas[0].of}
}

func (c container) replicas(node machine.Reader) []Replica {
	replicas := make([]Replica, c.ReplicaCount())
	for i := range replicas {
		replicas[i] = Replica{Name: node.Root().ReplicaName(c.resource.ID, i+1), Number: i + 1, of: c}
	}
	return replicas
}

// about says which replica a text is about, if there are several.
func (r Replica) about(text string) string {
	if text == "" || r.of.ReplicaCount() == 1 {
		return text
	}
	return fmt.Sprintf("replica %d: %s", r.Number, text)
}

func (r Replica) inspect(ctx context.Context, node machine.Reader) (engine.State, error) {
	return inspectOwn(ctx, node, r.of.resource.ID, r.Name)
}

// State implements Workload.
func (r Replica) State(ctx context.Context, node machine.Reader) (WorkloadState, error) {
	state, err := r.inspect(ctx, node)
	return WorkloadState{
		Problem:  containerProblem(state),
		Start:    fmt.Sprint(state.Started.UnixNano(), "/", state.Restarts),
		Started:  state.Started,
		Restarts: state.Restarts,
	}, err
}

// Check implements Workload. A check of a published port goes to this container's own address, since
// the port may lead to another container, and Docker's proxy accepts connections with nothing behind it.
func (r Replica) Check(ctx context.Context, node machine.Reader, check resource.Check) error {
	if len(check.Command) > 0 {
		return node.Check(ctx, check, r.Name)
	}
	aim, err := r.aim(ctx, node)
	if err != nil {
		return err
	}
	if err := node.CheckAt(ctx, check, aim); err != nil {
		return err
	}
	if _, aimed := aim[check.Port()]; aimed {
		return nil
	}
	return r.Accepts(ctx, node) // another container may have answered the check
}

// Accepts fails unless the container takes connections on one of the ports that its resource publishes, if that has any.
func (r Replica) Accepts(ctx context.Context, node machine.Reader) error {
	aim, err := r.aim(ctx, node)
	if err != nil {
		return err
	}
	var errs []error
	for _, port := range slices.Sorted(maps.Keys(aim)) {
		err := node.Dial(ctx, aim[port])
		if err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r Replica) aim(ctx context.Context, node machine.Reader) (machine.Aim, error) {
	state, err := r.inspect(ctx, node)
	if err != nil {
		return nil, err
	}
	aim := machine.Aim{}
	for _, port := range r.of.Ports {
		if port.Protocol == resource.TCP {
			aim[port.Machine] = netip.AddrPortFrom(state.Address, port.Container)
		}
	}
	if len(aim) > 0 && !state.Address.IsValid() {
		return nil, errors.New("it has no address")
	}
	return aim, nil
}

// Log implements Workload.
func (r Replica) Log(ctx context.Context, node machine.Reader, span tail.Span, output io.Writer) error {
	return node.ContainerLog(ctx, r.Name, span, output)
}

// State is that of all replicas together: the first problem, and all restarts.
func (c container) State(ctx context.Context, node machine.Reader) (WorkloadState, error) {
	var all WorkloadState
	for _, replica := range c.replicas(node) {
		state, err := replica.State(ctx, node)
		if err != nil {
			return state, err
		}
		if all.Problem == "" {
			all.Problem = replica.about(state.Problem)
		}
		// Started must tell how long ago the last restart was, even if another replica has been added since.
		restarted := state.Restarts > 0
		if restarted && all.Restarts == 0 || state.Started.After(all.Started) && restarted == (all.Restarts > 0) {
			all.Started = state.Started
		}
		all.Start += state.Start
		all.Restarts += state.Restarts
	}
	return all, nil
}

// Check goes the way that clients do if there is one container, and otherwise to each replica.
func (c container) Check(ctx context.Context, node machine.Reader, check resource.Check) error {
	if c.ReplicaCount() == 1 {
		return node.Check(ctx, check, c.name(node))
	}
	for _, replica := range c.replicas(node) {
		if err := replica.Check(ctx, node, check); err != nil {
			return fmt.Errorf("replica %d: %w", replica.Number, err)
		}
	}
	return nil
}

// Log gives one replica's: that of the first which has exited, if any has.
func (c container) Log(ctx context.Context, node machine.Reader, span tail.Span, output io.Writer) error {
	replicas := c.replicas(node)
	hasExited := func(replica Replica) bool {
		state, err := replica.inspect(ctx, node)
		return err == nil && state.Exists && (!state.Running() || state.Restarts > 0)
	}
	return replicas[max(slices.IndexFunc(replicas, hasExited), 0)].Log(ctx, node, span, output)
}
