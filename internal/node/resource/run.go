package resource

import (
	"fmt"
	"slices"
	"strings"
)

// Run is a command on the node, in a declared container, or in a throwaway one.
type Run struct {
	Command     []string           `json:"command"`
	User        string             `json:"user,omitempty"`
	Env         map[EnvName]string `json:"env,omitempty"`
	Container   string             `json:"container,omitempty"`
	Image       Image              `json:"image,omitzero"`
	Volumes     []Volume           `json:"volumes,omitempty"`
	VolumeNames VolumeNames        `json:"volume_names,omitempty"`
	Secrets     []Secret           `json:"secrets,omitempty"`
	Once        *Once              `json:"once,omitempty"`
}

// Type returns "run".
func (*Run) Type() string { return "run" }

func (*Run) class() Class { return Command }

// OnMachine reports whether the command runs outside any container.
func (r Run) OnMachine() bool { return r.Container == "" && r.Image == Image{} }

func (r *Run) subject() string { return CommandLine(r.Command) }

func (r *Run) image() (Image, bool) { return r.Image, r.Image != Image{} }

func (r *Run) volumes() []Volume { return r.Volumes }

func (r *Run) secrets() []Secret { return r.Secrets }

func (r *Run) runs() []Run { return []Run{*r} }

func (*Run) mayCreate(Path) bool { return true }

func (*Run) removalNote() string { return "it is forgotten; what it did stays" }

// CommandLine shows a command as a user would write it.
func CommandLine(command []string) string {
	if len(command) == 3 && command[0] == "sh" && command[1] == "-c" {
		return strings.TrimSpace(command[2])
	}
	quoted := slices.Clone(command)
	for i, word := range quoted {
		if word == "" || strings.ContainsAny(word, " \t\n\"'") {
			quoted[i] = fmt.Sprintf("%q", word)
		}
	}
	return strings.Join(quoted, " ")
}
