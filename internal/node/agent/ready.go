package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	probeTimeout = 10 * time.Second
	// quietWait is how long a wait lasts before the user is told of it.
	quietWait = 3 * time.Second
	// leastPatience, in times of Timing.Startup, is how long a check gets to pass where no module's timeout says.
	leastPatience = 3
)

// readiness is how a workload shows that it serves.
type readiness struct {
	// check is nil if it need only run.
	check *resource.Check
	// timeout is for one try.
	timeout time.Duration
	// fromImage means that the check is the image's own.
	fromImage bool
	// patience is how long the check may fail. With none, it may until the module's timeout.
	patience time.Duration
	// also, if set, must pass before the check is tried.
	also func(context.Context, machine.Reader) error
}

func workloadOf(r resource.Resource) (_ handlers.Workload, isWorkload bool) {
	workload, isWorkload := handlers.For(r).(handlers.Workload)
	return workload, isWorkload
}

// readinessOf returns r's `ready`, or else its image's health check. Outfit runs that itself, because
// an engine waits a whole interval before the first try, and Podman runs none without systemd.
func (n *node) readinessOf(r resource.Resource) readiness {
	declared := readiness{check: r.Ready, timeout: probeTimeout}
	if r.Ready.IsNone() {
		declared.check = nil
	}
	used, usesImage := r.Image()
	if r.Ready != nil || !usesImage {
		return declared
	}
	image, _ := n.Image(used.Digest) // no step gets this far without the image, and a status does without its check
	own := image.Healthcheck
	if len(own.Command) == 0 {
		return declared
	}
	return readiness{
		check:     &resource.Check{Command: own.Command},
		timeout:   own.Timeout,
		fromImage: true,
		patience:  max(own.Patience, leastPatience*n.timing.Startup),
	}
}

func (n *node) stateOf(ctx context.Context, workload handlers.Workload) (handlers.WorkloadState, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("no answer in %s", probeTimeout))
	defer cancel()
	return workload.State(ctx, n.Node)
}

// probe checks once that a workload runs, and passes its check if it has one.
func (n *node) probe(ctx context.Context, workload handlers.Workload, ready readiness) (handlers.WorkloadState, error) {
	state, err := n.stateOf(ctx, workload)
	switch {
	case err != nil:
		return handlers.WorkloadState{}, err
	case state.Problem != "":
		return state, errors.New(state.Problem)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, ready.timeout, fmt.Errorf("no answer in %s", ready.timeout))
	defer cancel()
	if ready.also != nil {
		if err := ready.also(ctx, n.Node); err != nil {
			return state, fmt.Errorf("it accepts no connection: %w", err)
		}
	}
	if ready.check == nil {
		return state, nil
	}
	switch err := workload.Check(ctx, n.Node, *ready.check); {
	case err == nil:
		return state, nil
	case ready.fromImage:
		return state, fmt.Errorf("its image's health check, which a `ready` would replace, fails: %w", err)
	default:
		return state, fmt.Errorf("its check fails: %w", err)
	}
}

// exitBetween says how a workload has exited since an earlier look, which may be the zero state.
// A restart that someone asked for is no exit.
func exitBetween(last, now handlers.WorkloadState) error {
	switch {
	case now.Problem != "":
		return errors.New(now.Problem)
	case last.Start != "" && now.Start != last.Start && now.Restarts > 0:
		return errors.New("it exited, and was restarted")
	default:
		return nil
	}
}

// awaitReady waits until a workload has stayed up from one probe to the next, and passes its check.
func (w *work) awaitReady(ctx context.Context, r resource.Resource) (*watched, error) {
	workload, _ := workloadOf(r) // only workloads are waited for
	subject := &watched{resource: r, workload: workload, readiness: w.readinessOf(r), begun: time.Now()}
	return subject, w.awaitSubject(ctx, subject)
}

func (w *work) awaitSubject(ctx context.Context, subject *watched) error {
	key := subject.resource.Key()
	if slices.Contains(w.FailedBefore, key) {
		subject.readiness.patience = w.shortPatience()
	}
	err := w.guarded(ctx, func(ctx context.Context) error {
		if err := w.poll(ctx, subject); err != nil {
			return w.withLog(ctx, subject, fmt.Errorf("it didn't become ready: %w", err))
		}
		return nil
	})
	w.ready[key] = err == nil
	subject.upSince = time.Now()
	return err
}

// shortPatience is for a check that has had its module's timeout before.
func (n *node) shortPatience() time.Duration {
	return max(leastPatience*n.timing.Startup, n.timing.Probe)
}

// withLog adds the end of a workload's log to its failure.
func (w *work) withLog(ctx context.Context, subject *watched, err error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	var log tail.Buffer
	_ = subject.workload.Log(ctx, w.Node, tail.ErrorContext(), &log) // it only adds detail
	return log.Explain(err)
}

// poll probes a workload until it passes without having restarted since the last look. An exit ends the wait at once.
func (w *work) poll(ctx context.Context, subject *watched) error {
	var lastErr error
	told := false
	for began := time.Now(); ; {
		state, err := w.probe(ctx, subject.workload, subject.readiness)
		if ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), lastErr)
		}
		if exit := exitBetween(subject.state, state); exit != nil && !w.isExcused(subject, state) {
			return exit
		}
		if err == nil && state.Start == subject.state.Start {
			return nil
		}
		if patience := subject.readiness.patience; err != nil && patience > 0 && time.Since(began) > patience {
			return err
		}
		if !told && time.Since(began) > quietWait {
			w.note("waiting for " + subject.resource.ID + " to be ready")
			told = true
		}
		subject.state = cmp.Or(state, subject.state) // a look that failed says nothing
		lastErr = err
		pause := w.timing.Probe
		if subject.eager {
			pause = min(pause, max(pause/trialLooks, time.Since(began)/4))
		}
		_ = interrupt.Sleep(ctx, pause) // the next probe reports it
	}
}
