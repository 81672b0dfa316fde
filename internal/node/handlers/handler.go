// Package handlers observes, applies and removes each type of resource. A handler reaches its node
// only through the interfaces of node/machine, which journal each change before they make it.
// test/imports keeps every other way to a node out of this package.
package handlers

import (
	"context"
	"io"
	"time"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// Handler is one resource. Each method may be run again after being cut short at any point.
type Handler interface {
	// Observe says how the node differs. An error is an obstacle to applying the resource.
	Observe(ctx context.Context, node machine.Reader) (plan.Observation, error)
	// Apply makes the node match.
	Apply(ctx context.Context, node machine.Writer, step plan.Step) error
	Remove(ctx context.Context, node machine.Writer) error
}

// Preparer is a Handler with work that can fail, and that is done before any step changes the node.
// Apply is then called on the same value.
type Preparer interface {
	Prepare(ctx context.Context, node machine.Reader) error
}

// Workload is a Handler whose resource keeps running: a container or a service.
type Workload interface {
	State(ctx context.Context, node machine.Reader) (WorkloadState, error)
	// Check tries a check once, with its command run where the workload's belong.
	Check(ctx context.Context, node machine.Reader, check resource.Check) error
	Log(ctx context.Context, node machine.Reader, span tail.Span, output io.Writer) error
}

// WorkloadState is a workload at one moment.
type WorkloadState struct {
	// Problem is empty while the workload runs.
	Problem string
	// Start changes each time that the workload starts.
	Start string
	// Started is when it last did so. Restarts counts the times that it exited and was started again,
	// since it was last told to start.
	Started  time.Time
	Restarts int
}

// HealthCheck is a Handler that `outfit status` runs.
type HealthCheck interface {
	// Probe tries the check until one of its thresholds is met, and Try only once.
	Probe(ctx context.Context, node machine.Reader) error
	Try(ctx context.Context, node machine.Reader) error
}

// Follower is a Handler whose effect outlasts its resource. When it is removed together with what
// it follows, it restarts or reruns once more, so that the node sees that change too.
type Follower interface {
	RestartAfterRemoval(ctx context.Context, node machine.Writer) error
}

var constructors = map[string]func(resource.Resource) Handler{}

// register is called by each type's own file.
func register[Body resource.Body](construct func(Body, resource.Resource) Handler) {
	var none Body
	constructors[none.Type()] = func(r resource.Resource) Handler {
		body, _ := r.Body.(Body) // it was looked up by its type
		return construct(body, r)
	}
}

// For returns a new handler for r.
func For(r resource.Resource) Handler {
	construct := constructors[r.Body.Type()]
	if construct == nil {
		panic("no handler is registered for the type " + r.Body.Type())
	}
	return construct(r)
}
