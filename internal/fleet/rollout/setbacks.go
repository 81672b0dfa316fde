package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// A fault is a failure of something that the release didn't change. It reverts nothing. The release
// goes on without it, and holds back only the changes that the fault makes unsafe.

// Hold is a module whose change a node didn't get, because of a fault.
type Hold struct {
	Module string `json:"module"`
	Reason string `json:"reason"`
}

// setbacks are what faults have cost one node.
type setbacks struct {
	// faults are the ids of the resources, and faultErr has their errors.
	faults   []string
	faultErr error
	held     []Hold
	// skipped are the resources whose steps the node passes over, and those with a fault.
	skipped map[resource.Key]bool
	// rechecked are the ids of the workloads that failed when the plan was made, and have been looked at again.
	rechecked []string
	// incomplete means that the node won't have all of the release.
	incomplete bool
}

func (n *nodeRun) addFault(id string, err error) {
	if !slices.Contains(n.faults, id) {
		n.faults = append(n.faults, id)
		n.faultErr = errors.Join(n.faultErr, err)
		n.warnf("%s fails, but not because of this release, which goes on", id)
	}
}

func (s *setbacks) hasFaultIn(module string) bool {
	return slices.ContainsFunc(s.faults, func(id string) bool { return resource.Resource{ID: id}.Module() == module })
}

// outages are what the faults on all nodes mean for the steps still to come.
type outages struct {
	mu sync.Mutex
	// copies has a node on which a workload fails, by its id, or on which a module's check does, by the module's name.
	copies map[string]spec.Name
	// broken are the modules that can't serve their consumers, and held those that lack some of the release.
	broken map[spec.Instance]bool
	held   map[spec.Instance]bool
	// suspects are the nodes on which something failed when the plan was made.
	suspects []*nodeRun
}

func newOutages(runs []*nodeRun) *outages {
	return &outages{
		copies:   map[string]spec.Name{},
		broken:   map[spec.Instance]bool{},
		held:     map[spec.Instance]bool{},
		suspects: filter(runs, func(n *nodeRun) bool { return len(n.planned.failing) > 0 }),
	}
}

func (n *nodeRun) instance(module string) spec.Instance {
	return spec.Instance{Node: n.name, Module: spec.Name(module)}
}

// runPastFaults runs a node's due steps until that many are done or skipped.
func (a *applier) runPastFaults(ctx context.Context, n *nodeRun, until int) error {
	for {
		if len(n.skipped) > 0 {
			if err := n.client.Skip(ctx, slices.Collect(maps.Keys(n.skipped))); err != nil {
				return err
			}
		}
		culprit, err := n.runSteps(ctx, until)
		if err == nil || ctx.Err() != nil || !n.isFault(culprit) {
			return err
		}
		n.failedAt = nil
		a.setAside(n, culprit, until, err)
		a.holdBack(n, until)
	}
}

func (n *nodeRun) stepFor(key resource.Key) (plan.Step, bool) {
	at := slices.IndexFunc(n.due, func(step plan.Step) bool { return step.Key == key })
	if at < 0 {
		return plan.Step{}, false
	}
	return n.due[at], true
}

// declaredAs returns the zero resource for one that is being removed.
func (n *nodeRun) declaredAs(key resource.Key) resource.Resource {
	for _, r := range n.declared.Resources {
		if r.Key() == key {
			return r
		}
	}
	return resource.Resource{}
}

// isFault reports whether the release is not to blame for a resource's failure.
func (n *nodeRun) isFault(key resource.Key) bool {
	r := n.declaredAs(key)
	step, hasStep := n.stepFor(key)
	switch {
	case r.Body == nil || n.planned.engineOnly || step.Runs:
		return false
	case step.Upkeep, n.skipped[key]:
		return true
	case !hasStep:
		return n.planned.failing[r.ID] != ""
	case r.Probe() != nil:
		return n.hasFaultIn(r.Module()) && n.planned.failing[r.ID] != ""
	default:
		// A command may need what is broken.
		return n.hasFaultIn(r.Module()) && r.OnlyRuns()
	}
}

// setAside takes a fault out of the node's way, with the steps that can't do without it.
func (a *applier) setAside(n *nodeRun, key resource.Key, until int, err error) {
	r := n.declaredAs(key)
	module := r.Module()
	step, hasStep := n.stepFor(key)
	// A workload with no step, or one that has failed before, fails only when a later step waits for it.
	blocks := !hasStep || n.skipped[key]
	n.addFault(r.ID, err)
	n.skipped[key] = true
	n.incomplete = n.incomplete || n.planned.keepsStopped
	rest := filter(n.due[n.dueDone:until], func(later plan.Step) bool { return later.Module() == module })
	if blocks || !step.OnWorkload() {
		a.hold(n, module, rest, r.ID+" fails")
	}
	for _, later := range rest {
		if later.Upkeep && (later.Action == plan.Restart || later.Class() != resource.Installed) {
			n.skipped[later.Key] = true
		}
	}
	a.outages.add(n, r)
}

// add notes a resource that fails on a node.
func (o *outages) add(n *nodeRun, r resource.Resource) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.copies[r.ID] = n.name
	if r.Probe() != nil {
		o.copies[r.Module()] = n.name
	}
	// No other module can reach a container that publishes nothing.
	if r.Probe() != nil || r.ListensOnMachine() || len(r.Ports()) > 0 {
		o.broken[n.instance(r.Module())] = true
	}
}

// hold has the node skip a module's steps.
func (a *applier) hold(n *nodeRun, module string, steps []plan.Step, reason string) {
	for _, step := range steps {
		n.skipped[step.Key] = true
	}
	// A check that is only due again leaves nothing of the release out.
	leavesOut := slices.ContainsFunc(steps, func(step plan.Step) bool { return isChange(step) && !isRecheck(step) })
	matters := leavesOut || slices.ContainsFunc(steps, plan.Step.StartsWorkload)
	if matters && !slices.ContainsFunc(n.held, func(h Hold) bool { return h.Module == module }) {
		n.held = append(n.held, Hold{Module: module, Reason: reason})
	}
	if leavesOut {
		n.incomplete = true
		a.outages.mu.Lock()
		defer a.outages.mu.Unlock()
		a.outages.held[n.instance(module)] = true
	}
}

func isChange(step plan.Step) bool { return !step.Upkeep }

func isRecheck(step plan.Step) bool {
	return step.Class() == resource.ProbeHook && (step.Action == plan.Restart || step.Action == plan.Repair)
}

// holdBack holds each module of a node's next steps that a fault makes unsafe to change.
func (a *applier) holdBack(n *nodeRun, until int) {
	a.holdForOnce(n, until)
	for _, step := range n.due[n.dueDone:until] {
		if step.Last && n.skipped[step.Key] {
			a.hold(n, step.Module(), []plan.Step{step}, step.ID+" was given up on in an earlier wave")
		}
	}
	next := filter(n.due[n.dueDone:until], func(step plan.Step) bool { return !n.skipped[step.Key] })
	// Half a change may be worse than all of it.
	begun := modulesOf(filter(n.due[:n.dueDone], isChange))
	for _, module := range modulesOf(next) {
		steps := filter(next, func(step plan.Step) bool { return step.Module() == module })
		// The other end of a secret may have dropped the old value already.
		rotates := slices.ContainsFunc(steps, func(step plan.Step) bool { return step.Rotates })
		if rotates || slices.Contains(begun, module) {
			continue
		}
		if reason := a.reasonToHold(n, module, steps); reason != "" {
			a.hold(n, module, steps, reason)
		}
	}
}

// reasonToHold returns "" if a module's steps may run.
func (a *applier) reasonToHold(n *nodeRun, module string, steps []plan.Step) string {
	o := a.outages
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, step := range steps {
		if !step.Interrupts || n.planned.failing.includes(step.ID) || a.AllAtOnce {
			continue
		}
		for _, other := range []spec.Name{o.copies[step.ID], o.copies[module]} {
			if other != "" && other != n.name {
				return fmt.Sprintf("its copy on %s fails", other)
			}
		}
	}
	placed := a.placed(n.name, module)
	if placed == nil || !slices.ContainsFunc(steps, isChange) {
		return ""
	}
	for _, needed := range placed.After() {
		if o.held[needed] {
			return fmt.Sprintf("it needs %s, which was held back", needed)
		}
	}
	// Without its provider the new version can't be checked, and the old one might not start again.
	starts := slices.ContainsFunc(steps, func(step plan.Step) bool {
		return isChange(step) && (step.StartsWorkload() || step.Action != plan.Remove && step.Class() != resource.Installed)
	})
	for _, provider := range placed.RequiredProviders() {
		if starts && o.broken[provider] {
			return fmt.Sprintf("its provider %s fails", provider)
		}
	}
	return ""
}

// recheckSuspects comes before a group restarts working copies. It looks again at the copies that
// failed when the plan was made and that no step restarts, and makes a fault of each that still fails.
func (a *applier) recheckSuspects(ctx context.Context, w wave, group []*nodeRun) error {
	if len(a.outages.suspects) == 0 || a.AllAtOnce {
		return nil
	}
	atStake := map[string]bool{}
	for _, n := range group {
		for _, step := range w.stepsOf(n) {
			atStake[step.ID] = atStake[step.ID] || step.Interrupts && !n.planned.failing.includes(step.ID)
		}
	}
	standingBy := func(n *nodeRun) []resource.Resource {
		return filter(n.declared.Resources, func(r resource.Resource) bool {
			if !atStake[r.ID] || !n.planned.failing.includes(r.ID) || slices.Contains(n.rechecked, r.ID) {
				return false
			}
			step, _ := n.stepFor(r.Key())
			return !step.StartsWorkload() && !slices.Contains(n.faults, r.ID)
		})
	}
	return eachNode(filter(a.outages.suspects, func(n *nodeRun) bool { return len(standingBy(n)) > 0 }), func(n *nodeRun) error {
		report, err := n.ask(ctx, func(client *protocol.Client) (protocol.Report, error) { return client.Status(ctx) })
		if err != nil {
			return err
		}
		failing := failuresIn(report, report.Applied)
		for _, r := range standingBy(n) {
			n.rechecked = append(n.rechecked, r.ID)
			if why := cmp.Or(failing[r.ID], failing[r.Module()]); why != "" {
				n.addFault(r.ID, fmt.Errorf("%s %s: %s", r.Body.Type(), r.ID, why))
				a.outages.add(n, r)
			}
		}
		return nil
	})
}

// recheckLostRules makes a fault of an engine whose rules no step has brought back, since its containers are cut off.
func (a *applier) recheckLostRules(ctx context.Context) {
	affected := filter(a.runs, func(n *nodeRun) bool { return n.planned.lostRules != "" && n.faultErr == nil })
	faults := parallel.Map(affected, fleet.ParallelNodes, func(n *nodeRun) error {
		report, err := n.ask(ctx, func(client *protocol.Client) (protocol.Report, error) { return client.Status(ctx) })
		if err == nil && report.LostRules != "" {
			return errors.New(report.LostRules)
		}
		return err
	})
	for i, n := range affected {
		n.faultErr = faults[i]
	}
}

func (a *applier) isIncomplete() bool {
	return slices.ContainsFunc(a.runs, func(n *nodeRun) bool { return n.incomplete })
}

// faultsError returns every fault under its node's name, or nil.
func (a *applier) faultsError() error {
	var errs []error
	for _, n := range a.runs {
		if n.faultErr != nil {
			errs = append(errs, fleet.NodeError(n.name, n.faultErr))
		}
	}
	return errors.Join(errs...)
}

// succeedDespiteFaults ends a release that every node has whole.
func (a *applier) succeedDespiteFaults(ctx context.Context) error {
	if err := a.succeed(ctx); err != nil {
		return errors.Join(a.faultsError(), err)
	}
	a.recheckLostRules(ctx)
	if err := a.faultsError(); err != nil {
		return fault.WithHint(err, "that was broken before this release, so nothing was reverted; mend it, and apply again")
	}
	return nil
}
