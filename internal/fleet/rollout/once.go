package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Every copy of a module has its `once` steps, and by default only records them. A plan gives each version
// that hasn't passed yet to one copy. The nodes' ledgers say what has passed, and the state does for other nodes.

// OnceRun is one run of a `once` step, for all the copies that share its data.
type OnceRun struct {
	// ID is the step's on Node, which runs it.
	ID   string    `json:"id"`
	Node spec.Name `json:"node"`
	// Copies are those that wait for it, and the one that runs it.
	Copies []spec.Instance `json:"copies"`
	// Earlier is the attempt before, if that didn't pass.
	Earlier *resource.OnceRecord `json:"earlier,omitempty"`
	// Outcome is set by an apply, unless the step was never started.
	Outcome resource.OnceOutcome `json:"outcome,omitempty"`

	module    spec.Name
	databases []string
	attempt   int
	places    []place
}

// place is a resource on a node.
type place struct {
	node spec.Name
	id   string
}

// UnknownOnce is what the user says to do about a `once` step that was cut off.
type UnknownOnce string

// The choices. With neither, a plan that needs the step is refused.
const (
	RerunUnknown  UnknownOnce = "rerun"
	AcceptUnknown UnknownOnce = "done"
)

// onceHistory is what is known of all attempts.
type onceHistory struct {
	passed map[resource.Once]resource.OnceRecord
	// latest has each scope's last attempt, or of several at once the one that went worst.
	latest map[string]resource.OnceRecord
}

func (h onceHistory) add(record resource.OnceRecord) {
	if record.Outcome == resource.OncePassed && record.Attempt >= h.passed[record.Once].Attempt {
		h.passed[record.Once] = record
	}
	worstLast := []resource.OnceOutcome{"", resource.OncePassed, resource.OnceUndone, resource.OnceFailed, resource.OnceUnknown}
	last := h.latest[record.Scope]
	isWorse := slices.Index(worstLast, record.Outcome) > slices.Index(worstLast, last.Outcome)
	if record.Attempt > last.Attempt || record.Attempt == last.Attempt && isWorse {
		h.latest[record.Scope] = record
	}
}

func (p *planner) onceHistory() onceHistory {
	h := onceHistory{passed: map[resource.Once]resource.OnceRecord{}, latest: map[string]resource.OnceRecord{}}
	addAll := func(records map[string]resource.OnceRecord) {
		for _, id := range slices.Sorted(maps.Keys(records)) {
			h.add(records[id])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.inputs.State.Nodes)) {
		if known := p.inputs.State.Nodes[name]; !p.isTarget(name) || known.Forgotten {
			addAll(known.Once)
		}
	}
	for _, n := range p.nodes {
		addAll(n.hello().Once)
	}
	// A node has a version only once that has passed, however many have been tried since.
	for _, n := range p.nodes {
		for _, a := range n.applied {
			if once := a.Resource.Once(); once != nil && !a.Pending && h.passed[*once].Outcome == "" {
				h.passed[*once] = resource.OnceRecord{Once: *once, Outcome: resource.OncePassed}
			}
		}
	}
	return h
}

// planOnce finds the `once` steps that have to run. Which copy runs each depends on the waves, which come later.
func (p *planner) planOnce() error {
	if p.rollback != nil {
		for _, n := range p.nodes {
			for _, step := range p.onceSteps(n.name) {
				step.Reasons = append(step.Reasons, "a rollback never runs a `once` step, and undoes one only with --with-data")
			}
		}
		return nil
	}
	history := p.onceHistory()
	type group struct{ scope, command string }
	runs := map[group]int{}
	unknown := map[string]error{}
	needed := map[string]bool{}
	for _, n := range p.nodes {
		declared := p.plan.draft.nodes[n.name]
		for _, step := range p.onceSteps(n.name) {
			once := p.onceAt(place{n.name, step.ID})
			p.followData(history, n, step.ID, once)
			last := history.latest[once.Scope]
			needed[once.Scope] = true
			if p.excuse(step, once, history) {
				continue
			}
			if last.Outcome == resource.OnceUnknown && p.UnknownOnce == "" {
				unknown[once.Scope] = p.unknownOnceError(step.ID, last)
			}
			facts := declared.Once[step.ID]
			key := group{once.Scope, facts.Command}
			if _, begun := runs[key]; !begun {
				runs[key] = len(p.plan.Once)
				p.plan.Once = append(p.plan.Once, newOnceRun(facts.Module, facts.Databases, last))
			}
			run := &p.plan.Once[runs[key]]
			run.places = append(run.places, place{n.name, step.ID})
			run.Copies = append(run.Copies, spec.Instance{Node: n.name, Module: spec.Name(step.Module())})
		}
	}
	p.warnOfUnsettled(history, needed)
	if len(unknown) == 0 {
		return nil
	}
	var errs []error
	for _, scope := range slices.Sorted(maps.Keys(unknown)) {
		errs = append(errs, unknown[scope])
	}
	return fault.WithHint(fault.Refused.Errorf("%w", errors.Join(errs...)),
		"look at the data, and whether the command still runs; then pass --unknown-once rerun, or --unknown-once done if it finished")
}

// warnOfUnsettled names the steps that were cut off, and that the user's choice doesn't reach. needed has the plan's scopes.
func (p *planner) warnOfUnsettled(history onceHistory, needed map[string]bool) {
	for _, scope := range slices.Sorted(maps.Keys(history.latest)) {
		if last := history.latest[scope]; p.UnknownOnce != "" && last.Outcome == resource.OnceUnknown && !needed[scope] {
			p.fleet.Progress.Warn(fmt.Sprintf("--unknown-once leaves the step that was cut off on %s in release %d unknown, "+
				"since this plan doesn't need it; pass it to the apply that does", last.Node, last.Release))
		}
	}
}

func newOnceRun(module spec.Name, databases []string, last resource.OnceRecord) OnceRun {
	run := OnceRun{module: module, databases: databases, attempt: last.Attempt + 1}
	if last.Outcome == resource.OnceFailed || last.Outcome == resource.OnceUnknown {
		run.Earlier = &last
	}
	return run
}

// onceSteps returns a node's steps for `once` resources that it is to have, before the last wave.
func (p *planner) onceSteps(node spec.Name) []*plan.Step {
	var found []*plan.Step
	steps := p.inspected[node].Steps
	for i, step := range steps {
		if step.Once && step.Action != plan.Remove && step.Action != plan.Record && !step.Last {
			found = append(found, &steps[i])
		}
	}
	return found
}

func (p *planner) onceAt(at place) resource.Once {
	resources := p.plan.draft.nodes[at.node].Resources
	return *resources[slices.IndexFunc(resources, func(r resource.Resource) bool { return r.ID == at.id })].Once()
}

// excuse reports whether a step's version needn't run, and then has the node record that.
func (p *planner) excuse(step *plan.Step, once resource.Once, history onceHistory) bool {
	record, passed := history.passed[once]
	last := history.latest[once.Scope]
	switch {
	case passed && record.Node == "":
		step.Reasons = append(step.Reasons, "it runs once, and has passed before")
		if step.Action != plan.Create { // the node's own record may be of a later attempt
			return true
		}
	case passed:
		step.Reasons = append(step.Reasons, fmt.Sprintf("it runs once, and passed on %s in release %d", record.Node, record.Release))
	case last.Outcome == resource.OnceUnknown && last.Once == once && p.UnknownOnce == AcceptUnknown:
		record = last
		record.Attempt++
		step.Reasons = append(step.Reasons, fmt.Sprintf("it was cut off on %s in release %d, and counts as done", last.Node, last.Release))
	default:
		return false
	}
	step.OnceRecord = &record
	return true
}

func (p *planner) unknownOnceError(id string, last resource.OnceRecord) error {
	if !p.isTarget(spec.Name(last.Node)) {
		return fmt.Errorf("the outcome of %s is unknown: release %d gave it to %s, which may know more if you apply it too", id, last.Release, last.Node)
	}
	return fmt.Errorf("the outcome of %s is unknown: it was cut off on %s in release %d", id, last.Node, last.Release)
}

// assignOnce gives each run to the copy that the waves reach first, and tells every copy's step.
func (p *planner) assignOnce() {
	if len(p.plan.Once) == 0 {
		return
	}
	a := p.newApplier(p.plan, Options{})
	gates := a.newOnceGates()
	gates.split(a.moduleWaves(filter(a.runs, func(n *nodeRun) bool { return len(n.due) > 0 })))
	release := p.inputs.State.NextRelease(p.id, p.fleet.Vault.Now()).Number
	for i, runner := range gates.runners {
		run := &p.plan.Once[i]
		run.Node = runner.node
		run.ID = runner.id
		for _, at := range run.places {
			steps := p.onceSteps(at.node)
			step := steps[slices.IndexFunc(steps, func(step *plan.Step) bool { return step.ID == at.id })]
			step.Runs = at == runner
			step.OnceRecord = &resource.OnceRecord{
				Once:    p.onceAt(at),
				Attempt: run.attempt,
				Node:    string(run.Node),
				Release: release,
				Outcome: resource.OnceUnknown,
			}
			step.Reasons = append(step.Reasons, run.reasons(step.Runs)...)
		}
	}
}

func (r OnceRun) reasons(runsHere bool) []string {
	if !runsHere {
		return []string{fmt.Sprintf("it runs once, on %s", r.Node)}
	}
	reasons := []string{"it runs once, here, before its module's new containers"}
	switch {
	case r.Earlier == nil:
		return reasons
	case r.Earlier.Outcome == resource.OnceFailed:
		return append(reasons, fmt.Sprintf("it failed on %s in release %d, and runs again", r.Earlier.Node, r.Earlier.Release))
	default:
		return append(reasons, fmt.Sprintf("it was cut off on %s in release %d, and runs again", r.Earlier.Node, r.Earlier.Release))
	}
}

// noteOnceIntents adds the runs to a state that Clone returned. Until its node says otherwise, each may have been cut off.
func (a *applier) noteOnceIntents(next state.State) {
	a.copyOnceRecords(next)
	for _, n := range a.runs {
		for _, step := range filter(n.due, func(step plan.Step) bool { return step.Runs }) {
			next.Edit(n.name, func(node *state.Node) {
				records := map[string]resource.OnceRecord{}
				maps.Copy(records, node.Once)
				records[step.ID] = *step.OnceRecord
				node.Once = records
			})
		}
	}
}

// copyOnceRecords gives a state that Clone returned what the nodes last said of their `once` steps.
func (a *applier) copyOnceRecords(next state.State) {
	for _, n := range a.runs {
		if n.phase.outcome() != CutOff {
			next.Edit(n.name, func(node *state.Node) { node.Once = n.hello().Once })
		}
	}
}

// onceOutcomes returns the plan's runs, each with what became of it.
func (a *applier) onceOutcomes() []OnceRun {
	runs := slices.Clone(a.plan.Once)
	for i, run := range runs {
		n := a.runOn(run.Node)
		at := slices.IndexFunc(n.planned.Steps, func(step plan.Step) bool { return step.Runs && step.ID == run.ID })
		record := n.hello().Once[run.ID]
		switch {
		case a.passedOnce[i]:
			runs[i].Outcome = resource.OncePassed
		case record.Attempt == run.attempt && record.Once == n.planned.Steps[at].OnceRecord.Once:
			runs[i].Outcome = record.Outcome
		case n.phase.outcome() == CutOff && n.done == at:
			runs[i].Outcome = resource.OnceUnknown
		}
	}
	return runs
}

func (a *applier) runOn(name spec.Name) *nodeRun {
	return a.runs[slices.IndexFunc(a.runs, func(n *nodeRun) bool { return n.name == name })]
}
