package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

type run struct {
	*resource.Run
	resource resource.Resource
}

func (r run) observe(ctx context.Context, n *node) (plan.Observation, error) {
	var err error
	if r.resource.NeedsEngine() {
		_, err = n.connectEngine(ctx)
	}
	return plan.Observation{}, err
}

func (r run) apply(ctx context.Context, w *work, _ plan.Step) error {
	retries := w.Declaration.Modules[r.resource.Module()].RetryCount
	for try := 0; ; try++ {
		var output tail.Buffer
		err := r.once(ctx, w, &output)
		if err != nil && try < retries && ctx.Err() == nil {
			w.note("%s failed (%v); trying again, %d of %d", r.resource.ID, err, try+1, retries)
			if interrupt.Sleep(ctx, w.timing.Retry) == nil {
				continue
			}
			err = fmt.Errorf("%w, and %w", err, context.Cause(ctx))
		}
		return output.Explain(err)
	}
}

func (r run) once(ctx context.Context, w *work, output io.Writer) error {
	switch env, err := w.secrets.env(r.Env, r.Secrets); {
	case err != nil:
		return err
	case r.Container != "":
		return w.engine.Exec(ctx, w.containerName(r.Container), r.Command, r.User, resource.Environ(env), output)
	case r.resource.NeedsEngine():
		return r.inThrowaway(ctx, w, output)
	default:
		return w.runTracked(ctx, host.Command{Args: r.Command, User: r.User, Env: resource.Environ(env)}, output)
	}
}

// inThrowaway runs the command in place of the image's entrypoint, on the module's network.
func (r run) inThrowaway(ctx context.Context, w *work, output io.Writer) error {
	if err := w.discardContainer(ctx, r.resource.ID); err != nil { // left by a run that was killed
		return err
	}
	spec, err := w.specOf(r.resource, resource.Container{
		Image: r.Image, Entrypoint: r.Command[:1], Command: r.Command[1:],
		ContainerOptions: resource.ContainerOptions{User: r.User, Env: r.Env, Volumes: r.Volumes},
	})
	if err != nil {
		return err
	}
	if err := w.engine.Create(ctx, spec); err != nil {
		return err
	}
	if err = w.engine.Start(ctx, spec.Name); err == nil {
		err = w.engine.Wait(ctx, spec.Name)
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	_ = w.engine.Log(ctx, spec.Name, tail.Explaining(), output) // it only adds detail
	return errors.Join(err, w.engine.Remove(ctx, spec.Name))
}

// restartLast only warns, since the command may need what has just been removed.
func (r run) restartLast(ctx context.Context, w *work) error {
	if timeout := w.record.Current().Modules[r.resource.Module()].Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(timeout))
		defer cancel()
	}
	var output tail.Buffer
	if err := output.Explain(r.once(ctx, w, &output)); err != nil {
		w.warn("%s was run once more, for what it follows is back as it was, and failed: %v", r.resource.ID, err)
	}
	return nil
}

func (r run) remove(ctx context.Context, w *work) error {
	if _, usesImage := r.resource.Image(); !usesImage {
		return nil
	}
	return container{resource: r.resource}.remove(ctx, w)
}
