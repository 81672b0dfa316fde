package handlers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	register(func(body *resource.Probe, r resource.Resource) Handler { return probe{body, hook{r}} })
	register(func(body *resource.Readiness, r resource.Resource) Handler { return probe{&body.Probe, hook{r}} })
}

// probe is a module's readiness probe, or one of its health checks.
type probe struct {
	body *resource.Probe
	hook
}

// Apply waits for a readiness probe until the module's timeout.
func (p probe) Apply(ctx context.Context, node machine.Writer, _ plan.Step) error {
	untilTimeout := resource.Is[*resource.Readiness](p.resource)
	if untilTimeout {
		node.Notef("waiting for %s to pass", p.resource.ID)
	}
	return p.repeat(ctx, node, untilTimeout)
}

func (p probe) Probe(ctx context.Context, node machine.Reader) error {
	return p.repeat(ctx, node, false)
}

// repeat tries until the success threshold is met or, unless untilTimeout, the failure threshold.
func (p probe) repeat(ctx context.Context, node machine.Reader, untilTimeout bool) error {
	var lastErr error
	var passes, failures int
	for {
		err := p.Try(ctx, node)
		if ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), lastErr)
		}
		lastErr = err
		if err == nil {
			passes++
			failures = 0
		} else {
			failures++
		}
		if failures > p.body.Retries {
			passes = 0
		}
		if passes == p.body.SuccessThreshold {
			return nil
		}
		if !untilTimeout && failures == p.body.FailureThreshold*(p.body.Retries+1) {
			return fmt.Errorf("it failed %s in a row: %w", text.Count(failures, "time"), err)
		}
		_ = interrupt.Sleep(ctx, min(node.Pauses().Probe, time.Duration(p.body.Interval))) // the next try reports it
	}
}

func (p probe) Try(ctx context.Context, node machine.Reader) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(p.body.Timeout), fmt.Errorf("no answer in %s", p.body.Timeout))
	defer cancel()
	return node.Check(ctx, p.body.Check, node.Root().ContainerName(p.body.Container))
}
