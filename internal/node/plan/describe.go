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

// changedFields names each key that differs. Texts are left to the diff.
func changedFields(before, after resource.Resource) []string {
	was := comparableFields(before)
	now := comparableFields(after)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))
	slices.Sort(keys)
	var changes []string
	for _, key := range slices.Compact(keys) {
		switch {
		case bytes.Equal(was[key], now[key]):
		case after.IsTextKey(key):
			changes = append(changes, "its content changes")
		case key == "secrets":
			changes = append(changes, secretChanges(before, after)...)
		case key == "volume_names":
			changes = append(changes, "its volumes are others in the engine")
		case key == "restart_on":
			changes = append(changes, "what it follows changes")
		case key == "once":
			changes = append(changes, onceChanges(before.Once(), after.Once())...)
		case key == "steps":
			changes = append(changes, "its steps change")
		default:
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", key, orNone(was[key]), orNone(now[key])))
		}
	}
	return slices.Compact(changes)
}

func orNone(value json.RawMessage) string { return cmp.Or(string(value), "(none)") }

func comparableFields(r resource.Resource) map[string]json.RawMessage {
	fields := r.Fields()
	spread(fields, "env")
	spread(fields, "labels")
	spread(fields, "backup")
	spread(fields, "backup.rules")
	spread(fields, "backup.repository")
	return fields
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
	if err := json.Unmarshal(fields[key], &entries); err != nil {
		return
	}
	delete(fields, key)
	for name, value := range entries {
		fields[key+"."+name] = value
	}
}

// textDiff shows how a text changes from what the node really has.
func textDiff(r resource.Resource, found Observation) (diff, present string) {
	wanted, shown := r.Text()
	if !shown {
		return "", ""
	}
	if found.Text != nil {
		present = *found.Text
	} else if found.Exists {
		return "", ""
	}
	path, _ := r.Path()
	return udiff.Unified(string(path), string(path), present, wanted), present
}

// newNotices leaves out what the resource could do before, unless that is a new command.
func newNotices(before, after resource.Resource) []string {
	had := before.Notices()
	if len(after.Runs()) > 0 && before.Subject() != after.Subject() {
		had = nil
	}
	return slices.DeleteFunc(after.Notices(), func(notice string) bool { return slices.Contains(had, notice) })
}

// Verb returns what the step will do, as a user would say it.
func (s Step) Verb() string {
	if s.Action == Remove || s.Action == Record {
		return string(s.Action)
	}
	if s.onlyRecords() {
		return string(Record)
	}
	switch s.Class() {
	case resource.Command, resource.PhaseHook:
		return "run"
	case resource.ProbeHook, resource.Precondition:
		return "check"
	default:
		return string(s.Action)
	}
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
