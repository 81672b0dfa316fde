// Package plan compares a declaration with a snapshot of a node, and returns the steps
// between them. What `plan` prints is the very list that `apply` runs.
package plan

import (
	"slices"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/resource"
)

// Snapshot is a node at one moment.
type Snapshot struct {
	// Applied is what the node was last given, in order.
	Applied []Applied `json:"applied"`
	// Observed compares each declared resource with the node.
	Observed map[resource.Key]Observation `json:"observed"`
	// Copies says, for a plan, where a step on each resource would save files that were changed on the node.
	Copies map[resource.Key][]string `json:"copies,omitempty"`
	// EngineDown says why the engine that holds the node's containers doesn't answer.
	EngineDown string `json:"engine_down,omitempty"`
	// Machine is filled in for a plan, not for a status.
	Machine Machine `json:"machine,omitzero"`
}

// Applied is a resource that a node has been given.
type Applied struct {
	Resource resource.Resource `json:"resource"`
	// Pending means that work on it began or fell due, and never finished.
	Pending bool `json:"pending,omitempty"`
	// Due means that it is pending, and that nothing has been done to it yet.
	Due bool `json:"due,omitempty"`
	// DisplacedBy is the release in which another resource's step stopped or overwrote this one. It is then pending.
	DisplacedBy string `json:"displaced_by,omitempty"`
	// Role is what Outfit generated the resource for.
	Role resource.Role `json:"role,omitzero"`
	// Adopted is a service that ran before Outfit managed it, and so runs on once it is removed.
	Adopted bool `json:"adopted,omitempty"`
}

// Observation is how a node differs from one resource.
type Observation struct {
	// Exists means that something is in the resource's place.
	Exists      bool     `json:"exists,omitempty"`
	Differences []string `json:"differences,omitempty"`
	// Running means that the resource is a container or service, and is up.
	Running bool `json:"running,omitempty"`
	// Down means that it is a container or service, and is stopped or has exited lately.
	Down bool `json:"down,omitempty"`
	// Outdated means that a running container isn't as declared, so applying the resource replaces it.
	Outdated bool `json:"outdated,omitempty"`
	// Update is how a container would be replaced.
	Update resource.UpdateDecision `json:"update,omitzero"`
	// Text is the present content of a file or unit that differs, if that may be shown.
	Text *string `json:"text,omitempty"`
	// MissingMounts are the paths that it mounts and that the node lacks.
	MissingMounts []resource.Path `json:"missing_mounts,omitempty"`
	// Lacks names a program that it needs, and that the node doesn't have.
	Lacks string `json:"lacks,omitempty"`
	// Obstacle says why the resource can't be applied.
	Obstacle string `json:"obstacle,omitempty"`
}

// Action is what a step does.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	// Repair undoes drift, or finishes what an earlier apply left.
	Repair Action = "repair"
	// Restart restarts or reruns a resource because what it follows changed.
	Restart Action = "restart"
	// Record notes a new id, check or restart_on, and changes nothing else.
	Record Action = "record"
	Remove Action = "remove"
)

// Step is one action on one resource.
type Step struct {
	Action Action       `json:"action"`
	ID     string       `json:"id"`
	Type   string       `json:"type"`
	Key    resource.Key `json:"key"`
	// Subject is the resource's path, image, unit or command.
	Subject string   `json:"subject"`
	Reasons []string `json:"reasons,omitempty"`
	// Notices are the powers over the machine that the resource gains.
	Notices []string `json:"notices,omitempty"`
	Diff    string   `json:"diff,omitempty"`
	// Replaces is the text that the diff starts from.
	Replaces string `json:"-"`
	// Restart means that a container or service must start afresh even if it looks right. A removal with it
	// restarts or reruns its resource once more, now that what that follows is back as it was.
	Restart bool `json:"restart,omitempty"`
	// Update is how the step replaces or restarts a container that is running by then.
	Update resource.UpdateDecision `json:"update,omitzero"`
	// Last means that it waits until all nodes have done their other steps.
	Last bool `json:"last,omitempty"`
	// Upkeep means that the release changes nothing of the resource: the step repairs it, or only follows a repair.
	Upkeep bool `json:"upkeep,omitempty"`
	// Interrupts means that the step may stop a container or service that is running and is to go on serving.
	// It holds for a swap too, so that copies take turns: a version may pass its check and fail later.
	Interrupts bool `json:"-"`
	// Replacement is set, for a plan, if the step replaces or restarts a container that is running.
	Replacement *Replacement `json:"-"`
	// Wakes are the containers and services that read a file whose secret gets a new value.
	Wakes []resource.Key `json:"wakes,omitempty"`
	// KeepsContent means that a seed gets a new mode or owner at most.
	KeepsContent bool `json:"keeps_content,omitempty"`
	// Rotates means that a secret that the resource had gets a new value.
	Rotates bool `json:"-"`
	// RunsEngine means that the resource is the service of a container engine.
	RunsEngine bool `json:"-"`
	// Once means that the resource is a `once` step, whose command runs only with Runs. Only a plan sets that.
	Once bool `json:"once,omitempty"`
	Runs bool `json:"runs,omitempty"`
	// OnceRecord is what the node is to keep of the run, wherever that is.
	OnceRecord *resource.OnceRecord `json:"once_record,omitempty"`
	// Spares means that a revert leaves a workload running, and drops its restart that was due.
	Spares bool `json:"spares,omitempty"`
	// Role is set for a removal.
	Role resource.Role `json:"-"`
}

// Make returns the steps that bring a node to the wanted resources. Removals come first,
// newest first, so that nothing new meets an old holder of its port, volume or path.
func Make(wanted []resource.Resource, snapshot Snapshot) []Step {
	steps := removeAfterOnce(between(wanted, snapshot, false), wanted, snapshot.Applied)
	noteCopies(steps, snapshot.Copies)
	return steps
}

// between is Make. When undoing, a resource is also restarted by those that it followed only in the failed release.
func between(wanted []resource.Resource, snapshot Snapshot, undoing bool) []Step {
	steps, removed := removals(wanted, snapshot.Applied)
	applied := map[resource.Key]*Applied{}
	for i, a := range snapshot.Applied {
		applied[a.Resource.Key()] = &snapshot.Applied[i]
	}
	changed := map[string]bool{}
	own := make([]Step, len(wanted))
	rotated := findRotations(wanted, snapshot)
	for i, r := range wanted {
		woken := slices.DeleteFunc(slices.Clone(r.RestartOn), func(id string) bool { return !changed[id] })
		if before := applied[r.Key()]; before != nil {
			for _, id := range before.Resource.RestartOn {
				wakes := removed[id] || undoing && changed[id]
				if wakes && !slices.Contains(woken, id) {
					woken = append(woken, id)
				}
			}
		}
		own[i] = stepFor(r, applied[r.Key()], snapshot.Observed[r.Key()], rotated.wake(r, woken))
		changed[r.ID] = own[i].Action != "" && own[i].Action != Record
	}
	wakeHooks(wanted, own, steps)
	own = append(rotated.arrange(own), rotated.lateSteps(wanted)...)
	for i, step := range own {
		if step.Action != Record {
			own[i].Update = snapshot.Observed[step.Key].Update
		}
	}
	return append(steps, slices.DeleteFunc(own, func(step Step) bool { return step.Action == "" })...)
}

// removals also returns the ids of those that change the node. A service that runs on goes after what it follows.
func removals(wanted []resource.Resource, applied []Applied) (steps []Step, removed map[string]bool) {
	stays := map[resource.Key]bool{}
	for _, r := range wanted {
		stays[r.Key()] = true
	}
	going := slices.DeleteFunc(slices.Clone(applied), func(a Applied) bool { return stays[a.Resource.Key()] })
	steps = []Step{}
	removed = map[string]bool{}
	for _, a := range going {
		removed[a.Resource.ID] = !a.Resource.OnlyRuns()
	}
	var restarting []Step
	for _, a := range slices.Backward(going) {
		step := removal(a)
		if a.Adopted && a.isWokenBy(removed) {
			step.Restart = true
			step.Reasons = []string{"it runs on, and is restarted without what it followed"}
			restarting = append(restarting, step)
		} else {
			steps = append(steps, step)
		}
	}
	return append(steps, restarting...), removed
}

func (a Applied) isWokenBy(changed map[string]bool) bool {
	return slices.ContainsFunc(a.Resource.RestartOn, func(id string) bool { return a.Pending || changed[id] })
}

// Afterwards returns the last wave's steps, on a node that by then has just the resources before it.
// observed is the node as it is now, which says how each container is replaced.
func Afterwards(before, wanted []resource.Resource, observed map[resource.Key]Observation) []Step {
	snapshot := Snapshot{Observed: map[resource.Key]Observation{}}
	for _, r := range before {
		content, _ := r.Text()
		snapshot.Applied = append(snapshot.Applied, Applied{Resource: r})
		update := observed[r.Key()].Update
		if update.OfRunning { // that container is gone by then
			update = resource.UpdateDecision{Order: resource.StartFirst}
		}
		snapshot.Observed[r.Key()] = Observation{Exists: true, Text: &content, Running: true, Update: update}
	}
	was := byKey(snapshot.Applied)
	for _, r := range wanted {
		if found, exists := snapshot.Observed[r.Key()]; exists {
			found.Outdated = resource.Fingerprint(r.Body) != resource.Fingerprint(was[r.Key()].Resource.Body)
			snapshot.Observed[r.Key()] = found
		}
	}
	steps := Make(wanted, snapshot)
	MarkReplacements(steps, wanted, snapshot)
	for i := range steps {
		steps[i].Last = true
	}
	return steps
}

// wakeHooks gives a step to each phase and probe of a module that changes. own[i] is for wanted[i].
func wakeHooks(wanted []resource.Resource, own, removals []Step) {
	changes := map[string]bool{}
	for _, step := range slices.Concat(removals, own) {
		if step.ChangesModule() {
			changes[step.Module()] = true
		}
	}
	for i, r := range wanted {
		if r.IsHook() && changes[r.Module()] && own[i].Action == "" {
			own[i].Action = Restart
			own[i].Reasons = []string{"its module changes"}
		}
	}
}

// Module returns the name of the module that the step is for.
func (s Step) Module() string { return resource.Resource{ID: s.ID}.Module() }

// ChangesModule reports whether the step makes its module's phases and probes due.
func (s Step) ChangesModule() bool {
	switch {
	case s.Action == "", s.Action == Record, s.Class() == resource.ProbeHook:
		return false
	case s.Class() == resource.PhaseHook:
		return s.Action != Remove
	default:
		return true
	}
}

// Class returns that of the step's resource.
func (s Step) Class() resource.Class { return resource.ClassOf(s.Type) }

func newStep(action Action, r resource.Resource) Step {
	step := Step{Action: action, ID: r.ID, Type: r.Body.Type(), Key: r.Key(), Subject: r.Subject()}
	step.Once = r.Once() != nil
	if service, isService := r.Body.(*resource.Service); isService {
		step.RunsEngine = service.RunsEngine()
	}
	return step
}

func removal(a Applied) Step {
	step := newStep(Remove, a.Resource)
	step.Role = a.Role
	if note := a.Resource.RemovalNote(); note != "" {
		step.Reasons = []string{note}
	}
	return step
}

// stepFor returns a step with no action if there is nothing to do.
func stepFor(r resource.Resource, before *Applied, found Observation, woken []string) Step {
	if before == nil {
		return creation(r, found)
	}
	step := newStep("", r)
	step.Restart = len(woken) > 0 || before.Pending
	switch {
	case resource.Fingerprint(before.Resource.Body) != resource.Fingerprint(r.Body),
		len(found.Differences) > 0 && !resource.SameBody(before.Resource.Body, r.Body):
		step.Action = Update
		step.Reasons = changedFields(before.Resource, r)
		step.Notices = newNotices(before.Resource, r)
		step.Rotates = len(before.Resource.Secrets()) > 0 && len(secretChanges(before.Resource, r)) > 0
		step.KeepsContent = keepsSeedContent(*before, r, found)
		if step.KeepsContent && sameAttributes(before.Resource, r) {
			step.Action = Record
			step.Reasons = append(step.Reasons, seedStays)
		}
	case before.Pending:
		step.Action = Repair
		step.Reasons = append([]string{"an earlier apply left it unfinished"}, found.Differences...)
	case len(found.Differences) > 0:
		step.Action = Repair
		step.Reasons = slices.Clone(found.Differences)
	case len(woken) > 0:
		step.Action = Restart
	default:
		step.Reasons = changedFields(before.Resource, r)
		if len(step.Reasons) > 0 {
			step.Action = Record
			step.Notices = newNotices(before.Resource, r)
		}
		return step
	}
	if len(woken) > 0 {
		step.Reasons = append(step.Reasons, "it follows "+text.Some(woken))
	}
	step.Diff, step.Replaces = textDiff(r, found)
	return step
}

func creation(r resource.Resource, found Observation) Step {
	step := newStep(Create, r)
	step.Notices = r.Notices()
	step.Diff, step.Replaces = textDiff(r, found)
	// A unit that the node already runs may not have seen what it now follows.
	step.Restart = len(r.RestartOn) > 0
	if r.IsSeed() && found.Exists {
		step.Reasons = []string{seedStays}
	} else if _, writes := r.Path(); writes && found.Exists {
		const adopted = "it is already there, and is put back as it was when the resource goes"
		step.Reasons = append([]string{adopted}, found.Differences...)
	}
	return step
}

// Changing returns those of the wanted resources that steps will touch.
func Changing(wanted []resource.Resource, steps []Step) []resource.Resource {
	touched := map[resource.Key]bool{}
	for _, step := range steps {
		touched[step.Key] = step.Action != Record && step.Action != Remove
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(r resource.Resource) bool { return !touched[r.Key()] })
}
