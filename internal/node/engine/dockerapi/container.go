package dockerapi

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/resource"
)

// Inspect returns a container's state.
func (e *Client) Inspect(ctx context.Context, name string) (engine.State, error) {
	result, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if err != nil {
		return engine.State{}, unlessNotFound(err)
	}
	found := result.Container
	if found.State == nil || found.Config == nil || found.HostConfig == nil {
		return engine.State{}, fmt.Errorf("%s gave no state for the container %s", e.name, name)
	}
	status := engine.Status(found.State.Status)
	if status == "stopped" { // Podman's word until it has cleaned up
		status = engine.Exited
	}
	started, _ := time.Parse(time.RFC3339Nano, found.State.StartedAt) // one that has never run may have no time
	return engine.State{
		Exists:        true,
		Status:        status,
		ExitCode:      found.State.ExitCode,
		PID:           found.State.Pid,
		Started:       started,
		Restarts:      found.RestartCount,
		Labels:        found.Config.Labels,
		Address:       addressOf(found.NetworkSettings),
		Ports:         publishedPorts(found.HostConfig.PortBindings),
		DeletedMounts: deletedMounts(found.State.Pid, found.ID),
	}, nil
}

// addressOf prefers Outfit's network to any that someone has connected the container to since.
func addressOf(settings *container.NetworkSettings) netip.Addr {
	if settings == nil {
		return netip.Addr{}
	}
	var address netip.Addr
	for _, name := range slices.Sorted(maps.Keys(settings.Networks)) {
		endpoint := settings.Networks[name]
		if endpoint != nil && (!address.IsValid() || strings.HasPrefix(name, "outfit")) {
			address = endpoint.IPAddress
		}
	}
	return address
}

// Labelled returns the names of the containers that have a label with a value.
func (e *Client) Labelled(ctx context.Context, label, value string) ([]string, error) {
	found, err := e.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: make(client.Filters).Add("label", label+"="+value)})
	var names []string
	for _, c := range found.Items {
		if len(c.Names) > 0 {
			names = append(names, strings.TrimPrefix(c.Names[0], "/"))
		}
	}
	return names, err
}

func publishedPorts(bindings network.PortMap) []resource.Port {
	var ports []resource.Port
	for inside, outside := range bindings {
		for _, binding := range outside {
			number, err := strconv.ParseUint(binding.HostPort, 10, 16)
			if err != nil {
				continue // the engine chooses it, which Outfit never asks for
			}
			ports = append(ports, resource.Port{
				Address:   binding.HostIP,
				Machine:   uint16(number),
				Container: inside.Num(),
				Protocol:  string(inside.Proto()),
			})
		}
	}
	slices.SortFunc(ports, func(a, b resource.Port) int { return cmp.Compare(a.String(), b.String()) })
	return ports
}

// Start starts a container.
func (e *Client) Start(ctx context.Context, name string) error {
	e.steadyBridges()
	defer e.steadyBridges() // the first container makes its bridge
	_, err := e.api.ContainerStart(ctx, name, client.ContainerStartOptions{})
	if err != nil && e.name == engine.Docker && strings.Contains(err.Error(), "port is already allocated") {
		return fmt.Errorf("%w; if no container has that port, Docker has kept it since a power cut, and `systemctl restart docker` frees it", err)
	}
	return e.explainMissingChain(err)
}

// steadyBridges gives each bridge of Outfit's a MAC address of its own. An older Podman lets it borrow a container's,
// so that it changes as they come and go, and those that go on sending to the old one are cut off for minutes.
func (e *Client) steadyBridges() {
	if e.name == engine.Podman {
		_ = host.KeepMACAddresses(resource.BridgePrefix) // only root can
	}
}

// Stop gives a container its stop_timeout to end, if it is there.
func (e *Client) Stop(ctx context.Context, name string) error {
	state, err := e.Inspect(ctx, name)
	if err != nil || !state.Exists {
		return err
	}
	if state.Status == engine.Paused {
		if err := e.Resume(ctx, name); err != nil {
			return err
		}
	}
	e.steadyBridges()
	options, err := e.stopOptions(ctx, name)
	if err != nil {
		return unlessNotFound(err)
	}
	return despiteRestarts(ctx, func() error {
		_, err := e.api.ContainerStop(ctx, name, options)
		return unlessNotFound(err)
	})
}

// Pause freezes a container.
func (e *Client) Pause(ctx context.Context, name string) error {
	_, err := e.api.ContainerPause(ctx, name, client.ContainerPauseOptions{})
	return err
}

// Resume thaws a container. The engines refuse that for one that isn't paused, each with another status code.
func (e *Client) Resume(ctx context.Context, name string) error {
	_, err := e.api.ContainerUnpause(ctx, name, client.ContainerUnpauseOptions{})
	if err == nil {
		return nil
	}
	if state, inspectErr := e.Inspect(ctx, name); inspectErr == nil && state.Status != engine.Paused {
		return nil
	}
	return err
}

const (
	// defaultStopSeconds is Docker's own. Podman's API takes a missing timeout for 0, and kills at once.
	defaultStopSeconds = 10
	// noGraceLabel tells a stop_timeout of 0 from the 0 that Podman gave a container of Outfit 0.1.0.
	noGraceLabel = resource.LabelPrefix + "no-grace"
)

// stopOptions give the default time to a container that has none by accident.
func (e *Client) stopOptions(ctx context.Context, name string) (client.ContainerStopOptions, error) {
	var options client.ContainerStopOptions
	if e.name != engine.Podman {
		return options, nil
	}
	result, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if err != nil {
		return options, err
	}
	config := result.Container.Config
	if config != nil && config.Labels[noGraceLabel] == "" && (config.StopTimeout == nil || *config.StopTimeout == 0) {
		options.Timeout = new(defaultStopSeconds)
	}
	return options, nil
}

// Remove removes a container, if it is there, and never its volumes.
func (e *Client) Remove(ctx context.Context, name string) error {
	return despiteRestarts(ctx, func() error {
		_, err := e.api.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true})
		return unlessNotFound(err)
	})
}

// despiteRestarts asks again when Podman fails to kill a container because that has just exited, as one in a crash loop often has.
// Podman's API has no code for this, only the text.
func despiteRestarts(ctx context.Context, request func() error) error {
	const tries, pause = 20, 50 * time.Millisecond
	for try := 1; ; try++ {
		err := request()
		if err == nil || try == tries || !strings.Contains(err.Error(), "container state improper") {
			return err
		}
		if err := interrupt.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Wait returns once a container has ended, with an error unless it succeeded.
func (e *Client) Wait(ctx context.Context, name string) error {
	waiting := e.api.ContainerWait(ctx, name, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case result := <-waiting.Result:
		return exitError(int(result.StatusCode))
	case err := <-waiting.Error:
		return cmp.Or(context.Cause(ctx), err)
	}
}

// Exec runs a command in a container, and kills it if ctx ends first.
func (e *Client) Exec(ctx context.Context, name string, command engine.Command, output io.Writer) error {
	created, err := e.api.ExecCreate(ctx, name, client.ExecCreateOptions{
		Cmd: command.Args, User: command.User, Env: command.Env, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return err
	}
	attached, err := e.api.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer attached.Close()
	defer context.AfterFunc(ctx, attached.Close)()
	_, _ = stdcopy.StdCopy(output, output, attached.Reader) // the exit status below decides
	for ctx.Err() == nil {
		state, err := e.api.ExecInspect(ctx, created.ID, client.ExecInspectOptions{})
		if err == nil && !state.Running {
			return exitError(state.ExitCode)
		} else if err != nil && ctx.Err() == nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	e.killExec(context.WithoutCancel(ctx), created.ID)
	return context.Cause(ctx)
}

// killExec signals the process itself, because the API has no call to end an exec.
func (e *Client) killExec(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	state, err := e.api.ExecInspect(ctx, id, client.ExecInspectOptions{})
	if err == nil && state.Running {
		killGroup(state.PID, state.ContainerID)
	}
}

func exitError(code int) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d", code)
}
