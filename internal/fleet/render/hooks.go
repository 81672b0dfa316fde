package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// A hook's id has a colon, so that no id that a user writes can equal it or name it.

func (m *installer) phaseSteps() map[string][]*spec.PhaseStep {
	steps := map[string][]*spec.PhaseStep{}
	for _, entry := range m.module.Phases {
		step := spec.DecodePhaseStep(m.fillResource(entry), m.node.faults)
		steps[string(step.Name)] = append(steps[string(step.Name)], step)
	}
	return steps
}

// addPhases adds a resource for each of the named phases that has steps.
func (m *installer) addPhases(steps map[string][]*spec.PhaseStep, names ...string) {
	for _, name := range names {
		if len(steps[name]) == 0 {
			continue
		}
		phase := &resource.Phase{Name: name, Version: m.module.Version.String()}
		sources := &yamldoc.Node{Kind: yamldoc.List, At: steps[name][0].Source.At}
		byOrder := func(a, b *spec.PhaseStep) int { return cmp.Compare(a.Order, b.Order) }
		for _, step := range slices.SortedStableFunc(slices.Values(steps[name]), byOrder) {
			sources.Items = append(sources.Items, step.Source)
			phase.Steps = append(phase.Steps, resource.PhaseStep{
				Command:   step.Command,
				Container: m.Qualify(string(step.Container)),
				Order:     step.Order,
				Parallel:  step.Parallel,
				Required:  step.Required,
			})
		}
		m.add(sources, resource.Resource{ID: m.Qualify("phase:" + name), Body: phase})
	}
}

func (m *installer) addProbes() {
	if entry := m.module.ReadinessProbe; entry != nil {
		m.add(entry, resource.Resource{ID: m.Qualify("probe:readiness"), Body: &resource.Readiness{Probe: m.probe(entry)}})
	}
	for i, entry := range m.module.HealthChecks {
		m.add(entry, resource.Resource{ID: m.Qualify(fmt.Sprintf("probe:health-%d", i+1)), Body: new(m.probe(entry))})
	}
}

func (m *installer) probe(entry *yamldoc.Node) resource.Probe {
	probe := spec.DecodeProbe(m.fillResource(entry), m.node.faults)
	return resource.Probe{
		Check:      *probe.Declared(),
		Container:  m.Qualify(string(probe.Container)),
		Thresholds: probe.Thresholds,
		Version:    m.module.Version.String(),
	}
}
