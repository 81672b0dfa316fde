package spec

import (
	"time"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// PhaseStep is an entry of a module's phases, with its placeholders filled.
type PhaseStep struct {
	Source    *yamldoc.Node `doc:"source"`
	Name      PhaseName     `json:"name" doc:"required"`
	Order     int           `json:"order"`
	Command   Command       `json:"command" doc:"required"`
	Container Reference     `json:"container"`
	Parallel  bool          `json:"parallel"`
	Required  bool          `json:"required"`
}

// DecodePhaseStep reads an entry of `phases`.
func DecodePhaseStep(n *yamldoc.Node, faults *yamldoc.Faults) *PhaseStep {
	return decoded(&yamldoc.Decoder{Faults: faults}, n, &PhaseStep{Source: n, Required: true})
}

// PhaseName is one of resource.PhaseNames.
type PhaseName string

// UnmarshalText validates the name.
func (p *PhaseName) UnmarshalText(text []byte) error {
	return setOneOf(p, text, "phase")
}

// Words returns the choices.
func (PhaseName) Words() []string { return resource.PhaseNames }

// Probe is a readiness probe or a health check, with its placeholders filled.
type Probe struct {
	Check
	Container Reference `json:"container"`
	resource.Thresholds
}

// DecodeProbe reads a probe, and fills in its defaults.
func DecodeProbe(n *yamldoc.Node, faults *yamldoc.Faults) *Probe {
	return decoded(&yamldoc.Decoder{Faults: faults}, n, &Probe{Thresholds: resource.Thresholds{
		Interval:         resource.Duration(30 * time.Second),
		Timeout:          resource.Duration(10 * time.Second),
		Retries:          3,
		SuccessThreshold: 1,
		FailureThreshold: 3,
	}})
}

// Validate refuses a probe that could never pass, or never fail.
func (p *Probe) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	p.Check.Validate(n, faults)
	if n.Has("container") && !n.Has("command") {
		faults.Addf(n.Where("container"), "only a command runs in a container; http and tcp are probed from the node")
	}
	for key, isZero := range map[string]bool{
		"interval":          p.Interval == 0,
		"timeout":           p.Timeout == 0,
		"success_threshold": p.SuccessThreshold == 0,
		"failure_threshold": p.FailureThreshold == 0,
	} {
		if isZero {
			faults.Addf(n.Where(key), "%s must be more than 0", key)
		}
	}
}
