package plan

import (
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// OnWorkload reports whether the step's resource keeps running: a container or a service.
func (s Step) OnWorkload() bool {
	return s.Type == new(resource.Container).Type() || s.Type == new(resource.Service).Type()
}

// StartsWorkload reports whether the step may start a container or a service.
func (s Step) StartsWorkload() bool {
	return s.OnWorkload() && s.Action != Remove && s.Action != Record
}

// MarkInterruptions sets Interrupts in the steps that Make returned for a snapshot.
func MarkInterruptions(steps []Step, snapshot Snapshot) {
	// What is removed while another workload is created may only have been renamed.
	replaces := slices.ContainsFunc(steps, func(step Step) bool { return step.OnWorkload() && step.Action == Create })
	for i, step := range steps {
		found := snapshot.Observed[step.Key]
		switch step.Action {
		case Remove:
			steps[i].Interrupts = step.OnWorkload() && (replaces || step.Restart)
		case Create:
			steps[i].Interrupts = found.Running && (step.Restart || len(found.Differences) > 0)
		case Update, Repair, Restart:
			// A resource with a replica that is down isn't Running, though its others may serve.
			steps[i].Interrupts = found.Running || found.Outdated
		case Record:
		}
	}
}

// MarkUpkeep sets Upkeep in the steps that Make returned for a snapshot. Of Outfit's own resources only
// the backups' jobs can count as upkeep, since no module may start without its filter.
func MarkUpkeep(steps []Step, wanted []resource.Resource, snapshot Snapshot) {
	had := byKey(snapshot.Applied)
	declared := map[resource.Key]resource.Resource{}
	for _, r := range wanted {
		declared[r.Key()] = r
	}
	changed := map[string]bool{}
	changedModules := map[string]bool{}
	var readers []resource.Key
	for i, step := range steps {
		readers = append(readers, step.Wakes...)
		before := had[step.Key].Resource
		after := declared[step.Key]
		followsChange := slices.ContainsFunc(slices.Concat(before.RestartOn, after.RestartOn), func(id string) bool { return changed[id] })
		followsChange = followsChange || slices.Contains(readers, step.Key)
		sameBody := step.Action == Repair || step.Action == Restart
		// What is down takes a new default with its repair, and that doesn't make the repair a change.
		if step.Action == Update && snapshot.Observed[step.Key].Down && resource.Fingerprint(before.Body) == resource.Fingerprint(after.Body) {
			before.Body = after.Body
			sameBody = true
		}
		if sameBody && !followsChange && !step.Once && (step.Module() != resource.OwnModule || after.Backup() != nil) && len(changedFields(before, after)) == 0 {
			steps[i].Upkeep = true
			continue
		}
		changed[step.ID] = step.Action != Record
		changedModules[step.Module()] = changedModules[step.Module()] || step.ChangesModule()
	}
	for i, step := range steps {
		if step.Upkeep && declared[step.Key].IsHook() && changedModules[step.Module()] {
			steps[i].Upkeep = false
		}
	}
}
