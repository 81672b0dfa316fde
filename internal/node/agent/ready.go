package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	probeTimeout = 10 * time.Second
	// mostCrashes is how many probes may find a workload down or restarted. It ends the
	// wait for one that keeps dying, long before its module's timeout.
	mostCrashes = 10
	// quietWait is how long a wait lasts before the user is told of it.
	quietWait = 3 * time.Second
)

func workloadOf(r resource.Resource) (_ handlers.Workload, isWorkload bool) {
	workload, isWorkload := handlers.For(r).(handlers.Workload)
	return workload, isWorkload
}

// probe checks once that a workload runs, and passes its check if it has one.
func (n *node) probe(ctx context.Context, workload handlers.Workload, check *resource.Check) (handlers.WorkloadState, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("no answer in %s", probeTimeout))
	defer cancel()
	state, err := workload.State(ctx, n.Node)
	switch {
	case err != nil:
		return state, err
	case state.Problem != "":
		return state, errors.New(state.Problem)
	case check == nil:
		return state, nil
	}
	if err := workload.Check(ctx, n.Node, *check); err != nil {
		return state, fmt.Errorf("its check fails: %w", err)
	}
	return state, nil
}

// awaitReady waits until a workload has stayed up from one probe to the next, and passes
// its check. An error has the end of the workload's log.
func (w *work) awaitReady(ctx context.Context, r resource.Resource) error {
	workload, isWorkload := workloadOf(r)
	if !isWorkload {
		return nil
	}
	err := w.poll(ctx, workload, r)
	w.ready[r.Key()] = err == nil
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	var log tail.Buffer
	_ = workload.Log(ctx, w.Node, tail.ErrorContext(), &log) // it only adds detail
	return log.Explain(fmt.Errorf("it didn't become ready: %w", err))
}

func (w *work) poll(ctx context.Context, workload handlers.Workload, r resource.Resource) error {
	var (
		last    handlers.WorkloadState
		lastErr error
		crashes int
		told    bool
	)
	began := time.Now()
	for try := 0; ; try++ {
		state, err := w.probe(ctx, workload, r.Ready)
		if ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), lastErr)
		}
		steady := try > 0 && state == last
		if err == nil && steady {
			return nil
		}
		restarted := try > 0 && last.Problem == "" && !steady
		if state.Problem != "" || restarted {
			crashes++
		}
		if crashes >= mostCrashes {
			return cmp.Or(err, errors.New("it keeps restarting"))
		}
		if !told && time.Since(began) > quietWait {
			w.note("waiting for " + r.ID + " to be ready")
			told = true
		}
		last = state
		lastErr = err
		_ = interrupt.Sleep(ctx, w.timing.Probe) // the next probe reports it
	}
}
