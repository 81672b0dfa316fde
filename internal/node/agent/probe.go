package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// moduleProbe is a readiness probe or a health check.
type moduleProbe struct {
	*resource.Probe
	hook
}

func (p moduleProbe) apply(ctx context.Context, w *work, _ plan.Step) error {
	_, patient := p.resource.Body.(*resource.Readiness)
	if patient {
		w.note("waiting for %s to pass", p.resource.ID)
	}
	return p.settle(ctx, w.node, patient)
}

// settle probes until enough in a row have passed, or unless it is patient, failed.
func (p moduleProbe) settle(ctx context.Context, n *node, patient bool) error {
	var last error
	for passed, failedTries := 0, 0; ; {
		err := p.try(ctx, n)
		if ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), last)
		}
		if last = err; err == nil {
			passed, failedTries = passed+1, 0
		} else if failedTries++; failedTries > p.Retries {
			passed = 0
		}
		if passed == p.SuccessThreshold {
			return nil
		}
		if !patient && failedTries == p.FailureThreshold*(p.Retries+1) {
			return fmt.Errorf("it failed %s in a row: %w", text.Count(failedTries, "time"), err)
		}
		_ = interrupt.Sleep(ctx, min(n.timing.Probe, time.Duration(p.Interval))) // the next try reports it
	}
}

func (p moduleProbe) try(ctx context.Context, n *node) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(p.Timeout), fmt.Errorf("no answer in %s", p.Timeout))
	defer cancel()
	return check(ctx, p.Check, func(output io.Writer) error {
		switch {
		case p.Container == "":
			return n.host.Run(ctx, host.Command{Args: p.Command}, output)
		case n.engine == nil:
			return n.engineErr
		default:
			return n.engine.Exec(ctx, n.containerName(p.Container), p.Command, "", nil, output)
		}
	})
}
