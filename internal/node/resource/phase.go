package resource

import "strings"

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

// Type returns "phase".
func (*Phase) Type() string { return "phase" }

func (*Phase) class() Class { return PhaseHook }

func (p *Phase) subject() string {
	var commands []string
	for _, step := range p.Steps {
		commands = append(commands, CommandLine(step.Command))
	}
	return strings.Join(commands, "\n")
}

func (p *Phase) runs() []Run {
	var runs []Run
	for _, step := range p.Steps {
		runs = append(runs, Run{Command: step.Command, Container: step.Container})
	}
	return runs
}

func (*Phase) mayCreate(Path) bool { return true }
