package handlers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() { register(func(body *resource.Run, r resource.Resource) Handler { return run{body, r} }) }

// ErrLostTrack means that a `once` step was started, and that the engine never said how it ended.
var ErrLostTrack = errors.New("the engine didn't say how it ended")

type run struct {
	*resource.Run
	resource resource.Resource
}

// observeCommands finds no difference, since commands leave nothing to compare. They may need the engine, though.
func observeCommands(ctx context.Context, node machine.Reader, r resource.Resource) (plan.Observation, error) {
	if !r.NeedsEngine() {
		return plan.Observation{}, nil
	}
	_, err := node.EngineName(ctx)
	return plan.Observation{}, err
}

func (r run) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	return observeCommands(ctx, node, r.resource)
}

func (r run) Apply(ctx context.Context, node machine.Writer, _ plan.Step) error {
	return withRetries(ctx, node, r.resource, func(output io.Writer) error { return r.try(ctx, node, output) })
}

// withRetries tries a command as often as its module's retry_count allows, and a `once` step only once.
// An error has the last try's output.
func withRetries(ctx context.Context, node machine.Runner, r resource.Resource, try func(output io.Writer) error) error {
	retries := node.Declaration().Modules[r.Module()].RetryCount
	if r.Once() != nil {
		retries = 0
	}
	for retried := 0; ; retried++ {
		var output tail.Buffer
		err := try(&output)
		if err == nil || retried >= retries || ctx.Err() != nil {
			return output.Explain(err)
		}
		node.Notef("%s failed (%v); trying again, %d of %d", r.ID, err, retried+1, retries)
		if sleepErr := interrupt.Sleep(ctx, node.Pauses().Retry); sleepErr != nil {
			return output.Explain(fmt.Errorf("%w, and %w", err, context.Cause(ctx)))
		}
	}
}

func (r run) try(ctx context.Context, node machine.Writer, output io.Writer) error {
	if _, usesImage := r.resource.Image(); usesImage {
		return r.inThrowaway(ctx, node, output)
	}
	env, err := fillEnv(node, r.Env, r.Secrets)
	if err != nil {
		return err
	}
	command := engine.Command{Args: r.Command, User: r.User, Env: resource.Environ(env)}
	return node.Run(ctx, command, node.Root().ContainerName(r.Container), output)
}

// inThrowaway runs the command in place of the image's entrypoint, on the module's network.
func (r run) inThrowaway(ctx context.Context, node machine.Writer, output io.Writer) error {
	if err := discardContainer(ctx, node, r.resource.ID, node.Root().ContainerName(r.resource.ID)); err != nil { // left by a run that was killed
		return err
	}
	spec, err := containerSpec(ctx, node, r.resource, resource.Container{
		Image:            r.Image,
		Entrypoint:       r.Command[:1],
		Command:          r.Command[1:],
		ContainerOptions: resource.ContainerOptions{User: r.User, Env: r.Env, Volumes: r.Volumes},
	})
	if err != nil {
		return err
	}
	if err := node.CreateContainer(ctx, spec); err != nil {
		return err
	}
	err = node.StartContainer(ctx, spec.Name)
	if err == nil {
		err = r.wait(ctx, node, spec.Name)
	}
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	_ = node.ContainerLog(ctx, spec.Name, tail.ErrorContext(), output) // it only adds detail
	removalErr := node.RemoveContainer(ctx, spec.Name)
	if err == nil && removalErr != nil && r.Once != nil { // or it would count as failed, and run again
		node.Warnf("%s passed, but its container is left: %v", r.resource.ID, removalErr)
		return nil
	}
	return errors.Join(err, removalErr)
}

// wait tells a `once` step that failed from one that the engine has lost track of.
func (r run) wait(ctx context.Context, node machine.Writer, name string) error {
	err := node.WaitContainer(ctx, name)
	if err == nil || r.Once == nil || ctx.Err() != nil {
		return err
	}
	if state, inspectErr := node.Container(ctx, name); inspectErr != nil || state.Running() || state.ExitCode == 0 {
		return fmt.Errorf("%w: %w", ErrLostTrack, err)
	}
	return err
}

// RestartAfterRemoval only warns of a failure, since the command may need what has just been removed.
func (r run) RestartAfterRemoval(ctx context.Context, node machine.Writer) error {
	if timeout := node.Module(r.resource.Module()).Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(timeout))
		defer cancel()
	}
	var output tail.Buffer
	if err := r.try(ctx, node, &output); err != nil {
		node.Warnf("%s was run once more, for what it follows is back as it was, and failed: %v", r.resource.ID, output.Explain(err))
	}
	return nil
}

func (r run) Remove(ctx context.Context, node machine.Writer) error {
	if _, usesImage := r.resource.Image(); !usesImage {
		return nil
	}
	return removeFromEngine(ctx, node, r.resource)
}
