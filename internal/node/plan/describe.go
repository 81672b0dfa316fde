package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/outfit/outfit/internal/node/resource"
)

func subject(r resource.Resource) string {
	switch body := r.Body.(type) {
	case *resource.Link:
		return fmt.Sprintf("%s -> %s", body.Path, body.Target)
	case *resource.Extract:
		return fmt.Sprintf("%s from %s:%s", body.Path, body.Image.Name, body.Src)
	case *resource.Container:
		return body.Image.Short()
	case *resource.Service:
		return string(body.Name)
	case *resource.Access:
		return fmt.Sprintf("%s, to %s", body.Path, body.Mode)
	case *resource.Names:
		return "/etc/hosts, and each container's"
	}
	if probe := r.Probe(); probe != nil && probe.Command == nil {
		return string(probe.HTTP) + string(probe.TCP)
	}
	var commands []string
	for _, run := range r.Runs() {
		commands = append(commands, CommandLine(run.Command))
	}
	path, _ := r.Path()
	return string(path) + strings.Join(commands, "\n")
}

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

// changedFields names each key that differs. Texts are left to the diff.
func changedFields(before, after resource.Resource) []string {
	was, now := before.Fields(), after.Fields()
	for _, fields := range []map[string]json.RawMessage{was, now} {
		spread(fields, "env")
		spread(fields, "labels")
	}
	var changes []string
	for _, key := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))))) {
		switch {
		case bytes.Equal(was[key], now[key]):
		case key == "content" || key == "unit" || key == "blob" || key == "rules" || key == "hosts" && after.ID == resource.NamesID:
			changes = append(changes, "its content changes")
		case key == "secrets":
			changes = append(changes, secretChanges(before, after)...)
		case key == "restart_on":
			changes = append(changes, "what it follows changes")
		case key == "steps":
			changes = append(changes, "its steps change")
		default:
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", key, cmp.Or(string(was[key]), "(none)"), cmp.Or(string(now[key]), "(none)")))
		}
	}
	return slices.Compact(changes)
}

// secretChanges names each secret with a new value. One that only moves within the text is left to the diff.
func secretChanges(before, after resource.Resource) (changes []string) {
	for _, now := range after.Secrets() {
		if !slices.ContainsFunc(before.Secrets(), func(was resource.Secret) bool {
			return was.Name == now.Name && was.Sealed == now.Sealed && was.Public == now.Public
		}) {
			changes = append(changes, fmt.Sprintf("its secret %s is new", now.Name))
		}
	}
	return changes
}

// spread replaces a map by its entries, so that each is compared by itself.
func spread(fields map[string]json.RawMessage, key string) {
	var entries map[string]json.RawMessage
	if json.Unmarshal(fields[key], &entries) != nil {
		return
	}
	delete(fields, key)
	for name, value := range entries {
		fields[key+"."+name] = value
	}
}

// textOf returns a resource's text, and whether that can be shown.
func textOf(r resource.Resource) (string, bool) {
	switch body := r.Body.(type) {
	case *resource.File:
		return body.Content, body.Blob == ""
	case *resource.Service:
		return body.Unit, true
	case *resource.Names:
		return body.Hosts, true
	case *resource.Filter:
		return body.Rules, true
	default:
		return "", false
	}
}

// textDiff shows how a text changes from what the node really has.
func textDiff(r resource.Resource, found Observation) string {
	wanted, shown := textOf(r)
	if !shown {
		return ""
	}
	present := ""
	if found.Text != nil {
		present = *found.Text
	} else if found.Exists {
		return ""
	}
	path, _ := r.Path()
	return udiff.Unified(string(path), string(path), present, wanted)
}

// notices lists what a resource may do to the machine beyond its own files.
func notices(r resource.Resource) []string {
	var notices []string
	if _, inContainer := r.Body.(*resource.Container); !inContainer && r.Ready != nil && len(r.Ready.Command) > 0 {
		notices = append(notices, "its check runs a command on the machine: "+CommandLine(r.Ready.Command))
	}
	if slices.ContainsFunc(r.Runs(), resource.Run.OnMachine) {
		notices = append(notices, "runs a command on the machine")
	}
	switch body := r.Body.(type) {
	case *resource.Run:
		return append(notices, mountNotices(body.Volumes)...)
	case *resource.Container:
		return slices.Concat(notices, mountNotices(body.Volumes), containerNotices(body))
	default:
		return notices
	}
}

// newNotices leaves out what the resource could do before, unless that is a new command.
func newNotices(before, after resource.Resource) []string {
	had := notices(before)
	if len(after.Runs()) > 0 && subject(before) != subject(after) {
		had = nil
	}
	return slices.DeleteFunc(notices(after), func(notice string) bool { return slices.Contains(had, notice) })
}

func mountNotices(volumes []resource.Volume) []string {
	var notices []string
	for _, volume := range volumes {
		if !volume.Named() {
			notices = append(notices, "mounts "+volume.String())
		}
	}
	return notices
}

func containerNotices(c *resource.Container) []string {
	var notices []string
	if c.Privileged {
		notices = append(notices, "is privileged")
	}
	if c.Network == "host" {
		notices = append(notices, "uses the machine's network")
	}
	for _, capability := range c.CapAdd {
		notices = append(notices, "gains the capability "+string(capability))
	}
	for _, device := range c.Devices {
		notices = append(notices, "uses the device "+string(device.Source))
	}
	for _, port := range c.Ports {
		notices = append(notices, "publishes the port "+port.String())
	}
	return notices
}

// Verb returns what the step will do, as a user would say it.
func (s Step) Verb() string {
	switch {
	case s.Action == Remove || s.Action == Record:
	case s.Type == "run" || s.Type == "phase":
		return "run"
	case s.probes() || s.Type == "access":
		return "check"
	}
	return string(s.Action)
}

// Outcome says that the step is done.
func (s Step) Outcome() string {
	switch s.Verb() {
	case "run":
		return "ran " + s.ID
	case "check":
		return s.ID + " passed"
	default:
		return fmt.Sprintf("%sed %s %s", strings.TrimSuffix(s.Verb(), "e"), s.Type, s.ID)
	}
}
