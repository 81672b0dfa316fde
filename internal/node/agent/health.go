package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	// A workload that was restarted is unhealthy until it has stayed up for recoveryPerRestart
	// for each restart, or for longestRecovery. So a slow crash loop shows, and an old crash doesn't.
	recoveryPerRestart = time.Minute
	longestRecovery    = 5 * time.Minute
	// parallelProbes keeps a node with many containers from swamping its engine.
	parallelProbes = 8
)

// recentRestarts says how often a running workload has been restarted, or "" if it has recovered since.
func (n *node) recentRestarts(r resource.Resource, state handlers.WorkloadState) string {
	recovery := min(time.Duration(state.Restarts)*recoveryPerRestart, longestRecovery)
	entry := n.Record.Entries[r.Key()]
	if state.Restarts == 0 || time.Since(state.Started) >= recovery || entry == nil || entry.Recovered == state.Start {
		return ""
	}
	return fmt.Sprintf("it exited lately, and has been restarted %s", text.Count(state.Restarts, "time"))
}

// observeWorkload makes recent restarts a difference. Without that, whether a plan shows a crash
// loop would depend on the moment.
func (n *node) observeWorkload(ctx context.Context, r resource.Resource, observation *plan.Observation) {
	workload, isWorkload := workloadOf(r)
	if !isWorkload {
		return
	}
	state, err := workload.State(ctx, n.Node)
	if err != nil {
		observation.Obstacle = err.Error()
		return
	}
	observation.Running = state.Problem == ""
	problem := state.Problem // it may have exited since it was observed
	if observation.Running {
		problem = n.recentRestarts(r, state)
	}
	observation.Down = problem != ""
	if problem != "" && len(observation.Differences) == 0 {
		observation.Differences = []string{problem}
	}
}

// failingWorkloads probes each once. It also returns the modules with one that is down, or has only just been.
func (n *node) failingWorkloads(ctx context.Context, resources []resource.Resource) (failing map[resource.Key]string, down map[string]bool) {
	type finding struct {
		problem string
		down    bool
	}
	findings := parallel.Map(resources, parallelProbes, func(r resource.Resource) finding {
		workload, isWorkload := workloadOf(r)
		if !isWorkload {
			return finding{}
		}
		state, err := n.probe(ctx, workload, n.readinessOf(r))
		if restarts := n.recentRestarts(r, state); restarts != "" && state.Problem == "" {
			return finding{problem: restarts, down: true}
		}
		if err != nil {
			return finding{problem: err.Error(), down: state.Problem != ""}
		}
		return finding{}
	})
	failing = map[resource.Key]string{}
	down = map[string]bool{}
	for i, r := range resources {
		if findings[i].problem != "" {
			failing[r.Key()] = findings[i].problem
		}
		if findings[i].down {
			down[r.Module()] = true
		}
	}
	return failing, down
}

// failing probes the workloads, and then runs the modules' checks. Once a workload is down the node is
// unhealthy in any case, so its module's checks aren't run, and no other check is tried twice.
func (n *node) failing(ctx context.Context, resources []resource.Resource) map[resource.Key]string {
	failing, down := n.failingWorkloads(ctx, resources)
	try := handlers.HealthCheck.Probe
	if len(down) > 0 {
		try = handlers.HealthCheck.Try
	}
	inWorkingModules := slices.DeleteFunc(slices.Clone(resources), func(r resource.Resource) bool { return down[r.Module()] })
	n.addFailingChecks(ctx, inWorkingModules, try, failing)
	return failing
}

// health is a quick look at some modules, from which Outfit learns what fails before it changes anything.
func (n *node) health(ctx context.Context, modules []string) (*protocol.Report, error) {
	if err := n.readRecord(); err != nil {
		return nil, err
	}
	resources := slices.DeleteFunc(n.Record.Resources(), func(r resource.Resource) bool { return !slices.Contains(modules, r.Module()) })
	failing, _ := n.failingWorkloads(ctx, resources)
	n.addFailingChecks(ctx, resources, handlers.HealthCheck.Try, failing)
	return &protocol.Report{Failing: failing}, context.Cause(ctx)
}

// addFailingChecks runs the readiness probes and health checks among some resources, all at once.
func (n *node) addFailingChecks(ctx context.Context, resources []resource.Resource, try tryCheck, failing map[resource.Key]string) {
	ctx, cancel := context.WithTimeoutCause(ctx, observeTimeout, fmt.Errorf("it hasn't passed in %s", observeTimeout))
	defer cancel()
	errs := parallel.Map(resources, len(resources), func(r resource.Resource) error {
		if check, isCheck := handlers.For(r).(handlers.HealthCheck); isCheck {
			return try(check, ctx, n.Node)
		}
		return nil
	})
	for i, err := range errs {
		if err != nil {
			failing[resources[i].Key()] = err.Error()
		}
	}
}

// tryCheck is one of a handlers.HealthCheck's methods.
type tryCheck func(handlers.HealthCheck, context.Context, machine.Reader) error
