package resource

// Phase is the steps of one of a module's phases, sorted by their order.
type Phase struct {
	Name string `json:"name"`
	// Version is the module's, so that a new one runs its phases even if nothing else differs.
	Version string      `json:"version"`
	Steps   []PhaseStep `json:"steps"`
}

// The phases that have a place of their own. The others follow the install list.
const (
	PreInstall = "pre-install"
	Cleanup    = "cleanup"
)

// PhaseNames are in the order in which the phases run.
var PhaseNames = []string{PreInstall, "install", "post-install", "validate", Cleanup}

// PhaseStep is a command on the node or in a declared container.
type PhaseStep struct {
	Command   []string `json:"command"`
	Container string   `json:"container,omitempty"`
	Order     int      `json:"order"`
	Parallel  bool     `json:"parallel,omitempty"`
	Required  bool     `json:"required"`
}

// Probe is a module's readiness probe, or one of its health checks.
type Probe struct {
	Check
	Container string `json:"container,omitempty"`
	Thresholds
	// Version is the module's, as in a Phase.
	Version string `json:"version"`
}

// Thresholds say when a probe has passed or failed.
type Thresholds struct {
	Interval Duration `json:"interval"`
	// Timeout is for one try, and Retries are the further tries of one probe.
	Timeout          Duration `json:"timeout"`
	Retries          int      `json:"retries"`
	SuccessThreshold int      `json:"success_threshold"`
	FailureThreshold int      `json:"failure_threshold"`
}

// Readiness is a Probe that an apply waits for until the module's timeout.
type Readiness struct{ Probe }

// Type returns "phase".
func (*Phase) Type() string { return "phase" }

// Type returns "check".
func (*Probe) Type() string { return "check" }

// Type returns "readiness".
func (*Readiness) Type() string { return "readiness" }

// Probe returns what r probes, or nil.
func (r Resource) Probe() *Probe {
	switch body := r.Body.(type) {
	case *Probe:
		return body
	case *Readiness:
		return &body.Probe
	default:
		return nil
	}
}

// IsHook reports whether r runs whenever its module changes: it is a phase or a probe.
func (r Resource) IsHook() bool {
	_, isPhase := r.Body.(*Phase)
	return isPhase || r.Probe() != nil
}

// Runs returns the commands of a run, a phase or a probe, and where each runs.
func (r Resource) Runs() (runs []Run) {
	switch body := r.Body.(type) {
	case *Run:
		runs = append(runs, *body)
	case *Phase:
		for _, step := range body.Steps {
			runs = append(runs, Run{Command: step.Command, Container: step.Container})
		}
	}
	if probe := r.Probe(); probe != nil && len(probe.Command) > 0 {
		runs = append(runs, Run{Command: probe.Command, Container: probe.Container})
	}
	return runs
}

// OnMachine reports whether the command runs outside any container.
func (r Run) OnMachine() bool { return r.Container == "" && r.Image == Image{} }

// OnlyRuns reports whether nothing of the resource stays on a node, so that removing it only forgets it.
func (r Resource) OnlyRuns() bool {
	_, isRun := r.Body.(*Run)
	return isRun || r.IsHook()
}
