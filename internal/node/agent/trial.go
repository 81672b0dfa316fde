package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// trialLooks is how many looks a trial takes in the time of one Timing.Probe. Clients are waiting on its outcome.
const trialLooks = 20

// trial is the machine.Trial of one step.
type trial struct {
	*work
	// connected has no module's deadline. Each container gets the module's timeout afresh, so that replicas don't share it.
	connected context.Context
	resource  resource.Resource
	// last is the container that last became ready.
	last *watched
	// provenSince is when a container of this definition became ready that has then stayed up.
	provenSince time.Time
}

var _ machine.Trial = (*trial)(nil)

// AwaitReady implements machine.Trial.
func (t *trial) AwaitReady(name string) error {
	ctx, cancel := t.withNewDeadline()
	defer cancel()
	replica := handlers.ReplicaNamed(t.Node, t.resource, name)
	subject := &watched{resource: t.resource, workload: replica, readiness: t.readinessOf(t.resource), begun: time.Now(), eager: true}
	if t.resource.Ready == nil || t.resource.Ready.IsNone() {
		subject.readiness.also = replica.Accepts // nothing else says that it takes connections
	}
	if subject.readiness.check != nil {
		subject.state, _ = t.stateOf(ctx, replica) // so the first pass will do. If this look fails, it takes two
	}
	t.last = subject
	return t.awaitSubject(ctx, subject)
}

// Watch implements machine.Trial. It is for the container that AwaitReady was last given.
func (t *trial) Watch() error {
	subject := t.last
	readySince := time.Now()
	if t.timing.Watch > 0 {
		t.note("watching " + t.resource.ID)
	}
	err := t.guarded(t.connected, func(ctx context.Context) error {
		if err := t.staysUp(ctx, subject); err != nil {
			return t.withLog(ctx, subject, fmt.Errorf("it didn't stay up: %w", err))
		}
		return nil
	})
	if err == nil {
		t.provenSince = readySince
	}
	return err
}

// staysUp looks often, since the container is serving and the old one can still take its place.
func (t *trial) staysUp(ctx context.Context, subject *watched) error {
	for time.Since(subject.upSince) < t.timing.Watch {
		if interrupt.Sleep(ctx, t.timing.Probe/trialLooks) != nil {
			return context.Cause(ctx)
		}
		if err := t.look(ctx, subject); err != nil {
			return err
		}
	}
	subject.readiness.patience = t.shortPatience()
	return t.poll(ctx, subject)
}

func (t *trial) withNewDeadline() (context.Context, context.CancelFunc) {
	delete(t.deadlines, t.resource.Module())
	return t.withModuleDeadline(t.connected, t.resource.Module())
}

// conclude is awaitStarted for a step whose containers are known to be ready. A definition is watched only once.
func (t *trial) conclude(step plan.Step) error {
	ctx, cancel := t.withNewDeadline()
	defer cancel()
	workload, _ := workloadOf(t.resource)
	state, err := t.stateOf(ctx, workload)
	if err != nil {
		return err
	}
	subject := &watched{resource: t.resource, workload: workload, readiness: t.readinessOf(t.resource), begun: t.last.begun, state: state}
	subject.upSince = t.provenSince
	if subject.upSince.IsZero() {
		subject.upSince = time.Now()
	}
	t.ready[step.Key] = true
	t.startWatching(step, subject)
	return nil
}

// entriesOf returns those of some resources that the ledger has. It never changes one in place.
func (n *node) entriesOf(keys []resource.Key) map[resource.Key]*journal.Entry {
	entries := map[resource.Key]*journal.Entry{}
	for _, key := range keys {
		if entry := n.Record.Entries[key]; entry != nil {
			entries[key] = entry
		}
	}
	return entries
}

// takeBack puts the ledger's entries back as they were before a step, if err says that the step has changed
// nothing. A revert then restarts neither the container that served throughout, nor what follows it.
func (n *node) takeBack(before map[resource.Key]*journal.Entry, err error) error {
	if _, untouched := errors.AsType[handlers.UntouchedError](err); !untouched {
		return err
	}
	for key, entry := range before {
		if now := n.Record.Entries[key]; now.DisplacedBy != entry.DisplacedBy {
			delete(before, key)
		}
	}
	return errors.Join(err, n.Write(journal.Change{Entries: before}))
}
