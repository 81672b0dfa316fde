package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// watched is a workload that a step has started or repaired, and that has yet to show that it stays up.
type watched struct {
	resource  resource.Resource
	workload  handlers.Workload
	readiness readiness
	upkeep    bool
	// eager has the first probes follow each other closely.
	eager bool
	// begun is when the wait for it began.
	begun time.Time
	// state is as it was last seen, and upSince is when it became ready or was last seen to have exited.
	state   handlers.WorkloadState
	upSince time.Time
}

// disturbance is a step that may make another workload exit a few times through no fault of its own.
type disturbance struct {
	step plan.Step
	at   time.Time
}

// workloadError is the failure of a workload other than that of the step in hand.
type workloadError struct {
	error
	key resource.Key
}

func (e workloadError) Unwrap() error { return e.error }

// isExcused reports whether the exit that a workload's state shows was to be expected. It may have been waiting
// for one that has no check and was still starting, or a later command of its module may have had it restart.
func (w *work) isExcused(subject *watched, state handlers.WorkloadState) bool {
	exited := state.Started
	if state.Problem != "" {
		exited = time.Now()
	}
	return slices.ContainsFunc(w.disturbances, func(d disturbance) bool {
		if exited.Sub(d.at) >= w.timing.Startup || d.step.Key == subject.resource.Key() {
			return false
		}
		return d.step.OnWorkload() || d.step.Module() == subject.resource.Module() && d.at.After(subject.begun)
	})
}

// awaitStarted follows a step's Apply. It waits for a workload to be ready, and has it watched from then on.
func (w *work) awaitStarted(ctx context.Context, step plan.Step, r resource.Resource) error {
	if !step.OnWorkload() {
		if step.Class() == resource.Command || step.Class() == resource.PhaseHook {
			w.disturbances = append(w.disturbances, disturbance{step: step, at: time.Now()})
		}
		return nil
	}
	subject, err := w.awaitReady(ctx, r)
	if err != nil {
		return err
	}
	w.startWatching(step, subject)
	return nil
}

func (w *work) startWatching(step plan.Step, subject *watched) {
	if subject.readiness.check == nil {
		w.disturbances = append(w.disturbances, disturbance{step: step, at: subject.begun})
	}
	subject.upkeep = step.Upkeep
	w.watched = append(w.watched, subject)
}

// glance looks once at each of some workloads, and fails if one has exited.
func (w *work) glance(ctx context.Context, subjects []*watched) error {
	for _, subject := range subjects {
		if exit := w.look(ctx, subject); exit != nil {
			return w.blame(ctx, subject, exit)
		}
	}
	return nil
}

// look says how a workload has exited since the last look, unless that is excused.
func (w *work) look(ctx context.Context, subject *watched) error {
	state, err := w.stateOf(ctx, subject.workload)
	if err != nil {
		return nil //nolint:nilerr // its engine may be restarting, and the watch ends with a probe
	}
	if exit := exitBetween(subject.state, state); exit != nil {
		if !w.isExcused(subject, state) {
			return exit
		}
		subject.upSince = time.Now()
	}
	subject.state = state
	return nil
}

func (w *work) blame(ctx context.Context, subject *watched, err error) error {
	r := subject.resource
	err = fmt.Errorf("%s %s: it didn't stay up: %w", r.Body.Type(), r.ID, err)
	return workloadError{error: w.withLog(ctx, subject, err), key: r.Key()}
}

// guarded runs a wait, and ends it as soon as a watched workload exits. The wait may be for that very workload's service.
func (w *work) guarded(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	exited := make(chan error)
	go func() {
		var err error
		for err == nil && interrupt.Sleep(ctx, w.timing.Probe) == nil {
			err = w.glance(ctx, w.watched)
		}
		cancel()
		exited <- err
	}()
	err := wait(ctx)
	cancel()
	if exit := <-exited; exit != nil {
		return exit
	}
	return err
}

// watch returns once some workloads have stayed up for long enough, and still pass their checks. They
// share the wait, and the time since each became ready counts.
func (w *work) watch(ctx context.Context, subjects []*watched) error {
	if err := w.glance(ctx, subjects); err != nil {
		return err
	}
	var ids []string
	for _, subject := range subjects {
		ids = append(ids, subject.resource.ID)
	}
	isNew := func(subject *watched) bool { return time.Since(subject.upSince) < w.timing.Watch }
	if slices.ContainsFunc(subjects, isNew) {
		w.note("watching " + text.Some(ids))
	}
	for slices.ContainsFunc(subjects, isNew) {
		if err := interrupt.Sleep(ctx, w.timing.Probe); err != nil {
			return context.Cause(ctx)
		}
		if err := w.glance(ctx, subjects); err != nil {
			return err
		}
	}
	return w.endWatch(ctx, subjects)
}

// endWatch probes the workloads for the last time. A check that has stopped passing gets a while to pass again.
func (w *work) endWatch(ctx context.Context, subjects []*watched) error {
	err := parallel.Each(subjects, parallelProbes, func(subject *watched) error {
		subject.readiness.patience = w.shortPatience()
		if err := w.poll(ctx, subject); err != nil {
			return w.blame(ctx, subject, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, subject := range subjects {
		key := subject.resource.Key()
		w.unwatch(key)
		if subject.state.Restarts > 0 {
			err = errors.Join(err, w.Amend(key, func(e *journal.Entry) { e.Recovered = subject.state.Start }))
		}
	}
	return err
}

func (w *work) unwatch(key resource.Key) {
	w.watched = slices.DeleteFunc(slices.Clone(w.watched), func(subject *watched) bool { return subject.resource.Key() == key })
}

// watchRepairs comes before a step of the release itself, so that Outfit learns of a broken provider before its consumers change.
func (w *work) watchRepairs(ctx context.Context) error {
	return w.watch(ctx, slices.DeleteFunc(slices.Clone(w.watched), func(subject *watched) bool { return !subject.upkeep }))
}

// noteExit makes a watched workload pending again if err is its failure, so that a revert or the next apply takes it up.
func (w *work) noteExit(err error) error {
	failure, isWorkloads := errors.AsType[workloadError](err)
	if !isWorkloads || !slices.ContainsFunc(w.watched, func(subject *watched) bool { return subject.resource.Key() == failure.key }) {
		return err
	}
	w.unwatch(failure.key)
	w.ready[failure.key] = false
	return errors.Join(err, w.Amend(failure.key, func(e *journal.Entry) { e.Pending = true }))
}
