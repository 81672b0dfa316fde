package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// State is what the engine says of a container.
type State struct {
	Exists bool
	// Status is such as "running", "restarting", "paused" or "exited".
	Status   string
	ExitCode int
	Restarts int
	Labels   map[string]string
	// DeletedMounts has the last part of each mounted path that has since been deleted.
	DeletedMounts []string
}

// Running reports whether the container is up.
func (s State) Running() bool { return s.Status == string(container.StateRunning) }

// Inspect returns a container's state.
func (e *Engine) Inspect(ctx context.Context, name string) (State, error) {
	result, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if err != nil {
		return State{}, unlessNotFound(err)
	}
	found := result.Container
	if found.State == nil || found.Config == nil {
		return State{}, fmt.Errorf("%s gave no state for the container %s", e.Name, name)
	}
	return State{
		Exists: true, Status: string(found.State.Status), ExitCode: found.State.ExitCode, Restarts: found.RestartCount,
		Labels: found.Config.Labels, DeletedMounts: deletedMounts(found.State.Pid, found.ID),
	}, nil
}

// Start starts a container.
func (e *Engine) Start(ctx context.Context, name string) error {
	_, err := e.api.ContainerStart(ctx, name, client.ContainerStartOptions{})
	return err
}

// Stop gives a container its stop_timeout to end, if it is there.
func (e *Engine) Stop(ctx context.Context, name string) error {
	state, err := e.Inspect(ctx, name)
	if err != nil || !state.Exists {
		return err
	}
	if state.Status == string(container.StatePaused) {
		if _, err := e.api.ContainerUnpause(ctx, name, client.ContainerUnpauseOptions{}); err != nil {
			return err
		}
	}
	_, err = e.api.ContainerStop(ctx, name, client.ContainerStopOptions{})
	return unlessNotFound(err)
}

// Remove removes a container, if it is there, and never its volumes.
func (e *Engine) Remove(ctx context.Context, name string) error {
	_, err := e.api.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true})
	return unlessNotFound(err)
}

// Wait returns once a container has ended, with an error unless it succeeded.
func (e *Engine) Wait(ctx context.Context, name string) error {
	waiting := e.api.ContainerWait(ctx, name, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case result := <-waiting.Result:
		return exitError(int(result.StatusCode))
	case err := <-waiting.Error:
		return cmp.Or(context.Cause(ctx), err)
	}
}

// Exec runs a command in a container, and kills it if ctx ends first.
func (e *Engine) Exec(ctx context.Context, name string, command []string, user string, env []string, output io.Writer) error {
	created, err := e.api.ExecCreate(ctx, name, client.ExecCreateOptions{
		Cmd: command, User: user, Env: env, AttachStdout: true, AttachStderr: true,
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

// killExec does what the API can't.
func (e *Engine) killExec(ctx context.Context, id string) {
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
