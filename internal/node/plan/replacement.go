package plan

import (
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// Replacement is what the clients of a running container can expect while a step replaces or restarts it.
type Replacement struct {
	resource.UpdateDecision
	// Interrupts means that for a while nothing serves. Replicas that stop first do so in turn, and so don't.
	Interrupts bool
}

// MarkReplacements sets Replacement in the steps that Make returned for a snapshot.
func MarkReplacements(steps []Step, wanted []resource.Resource, snapshot Snapshot) {
	containers := map[resource.Key]*resource.Container{}
	for _, r := range wanted {
		if container, isContainer := r.Body.(*resource.Container); isContainer {
			containers[r.Key()] = container
		}
	}
	going := slices.DeleteFunc(Resources(snapshot.Applied), func(r resource.Resource) bool {
		return !resource.Is[*resource.Container](r) || containers[r.Key()] != nil
	})
	for i, step := range steps {
		container := containers[step.Key]
		if container == nil || step.Action == Record {
			continue
		}
		found := snapshot.Observed[step.Key]
		if holder := holderOf(container.Ports, going); holder != "" {
			decision := resource.UpdateDecision{Order: resource.StopFirst, Reason: resource.TakesOverPort, Subject: holder}
			steps[i].Replacement = &Replacement{UpdateDecision: decision, Interrupts: true}
		} else if found.Outdated || found.Running && step.Restart {
			interrupts := !step.Update.StartsFirst() && container.ReplicaCount() == 1
			steps[i].Replacement = &Replacement{UpdateDecision: step.Update, Interrupts: interrupts}
		}
	}
}

// holderOf returns the id of the first of some resources that publishes one of the ports, or "".
func holderOf(ports []resource.Port, among []resource.Resource) string {
	for _, r := range among {
		if slices.ContainsFunc(r.Ports(), func(held resource.Port) bool { return slices.ContainsFunc(ports, held.Clashes) }) {
			return r.ID
		}
	}
	return ""
}
