package lockfile

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Change is one pin that differs between two locks. From or To is empty if it is
// new or gone.
type Change struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

var longHash = regexp.MustCompile(`(@(?:sha\d+:)?[0-9a-f]{12})[0-9a-f]{28,}`)

func (c Change) String() string {
	// Hashes are shortened, unless that would hide the difference.
	from := longHash.ReplaceAllString(c.From, "$1")
	to := longHash.ReplaceAllString(c.To, "$1")
	if from != to {
		c.From = from
		c.To = to
	}
	switch {
	case c.From == "":
		return fmt.Sprintf("+ %s %s %s", c.Kind, c.Name, c.To)
	case c.To == "":
		return fmt.Sprintf("- %s %s %s", c.Kind, c.Name, c.From)
	default:
		return fmt.Sprintf("~ %s %s %s -> %s", c.Kind, c.Name, c.From, c.To)
	}
}

// Changes lists how next differs from l. It is empty only if they are the same.
func (l Lock) Changes(next Lock) []Change {
	changes := differences("module", l.Modules, next.Modules, Module.describe)
	changes = append(changes, differences("overrule", l.overrules(), next.overrules(), asIs)...)
	changes = append(changes, differences("image", l.Images, next.Images, describeImage)...)
	changes = append(changes, differences("component", l.Components, next.Components, describeComponent)...)
	names := slices.AppendSeq(slices.Collect(maps.Keys(l.Images)), maps.Keys(next.Images))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		for _, change := range differences("input", l.Images[name].described(), next.Images[name].described(), asIs) {
			change.Name = name
			changes = append(changes, change)
		}
	}
	return changes
}

func asIs(text, _ string) string { return text }

func describeImage(i, _ Image) string {
	if i.Build == nil {
		return pinned(i.From, i.Digest)
	}
	return fmt.Sprintf("%s (%s, from %s)", pinned("build", i.Digest), strings.Join(i.Build.Platforms, " "), pinned("source", i.Build.Hash))
}

func describeComponent(id, _ digest.Digest) string { return cmp.Or(id.String(), "(not pinned)") }

func pinned(from string, id digest.Digest) string {
	if id == "" || strings.Contains(from, "@"+id.String()) {
		return from
	}
	return from + "@" + id.String()
}

func (i Image) described() map[string]string {
	inputs := map[string]string{}
	for from, id := range i.Inputs {
		inputs[from] = pinned(from, id)
	}
	return inputs
}

// describe returns the version, and as much more as it takes to tell the pin from other.
func (m Module) describe(other Module) string {
	text := m.Version.String()
	if m.Commit != "" {
		text += fmt.Sprintf(" (%s@%s)", m.Ref, m.Commit)
	}
	switch {
	case other.Version.IsZero():
		return text
	case m.Repository != other.Repository:
		return text + " from " + m.Repository
	case m.Version != other.Version || m.Commit != other.Commit || m.Ref != other.Ref:
		return text
	case m.Digest != other.Digest:
		return strings.TrimSuffix(text+"@"+m.Digest.String(), "@")
	case !maps.Equal(m.Dependencies, other.Dependencies):
		var needs []string
		for _, name := range slices.Sorted(maps.Keys(m.Dependencies)) {
			needs = append(needs, name+" "+m.Dependencies[name])
		}
		return fmt.Sprintf("%s (depends on %s)", text, cmp.Or(strings.Join(needs, ", "), "nothing"))
	case m.Implied && !other.Implied:
		return text + " (implied)"
	case len(m.PassedOver) > 0:
		return fmt.Sprintf("%s (not in %s)", text, strings.Join(m.PassedOver, ", "))
	default:
		return text
	}
}

// overrules describes those of each module.
func (l Lock) overrules() map[string]string {
	texts := map[string]string{}
	for _, o := range l.Overruled {
		text := fmt.Sprintf("%s of %s for %s of %s (%s)",
			o.Dropped.Constraint, o.Dropped.Author(), o.Kept.Constraint, o.Kept.Author(), o.Strategy)
		texts[o.Module] = strings.TrimPrefix(texts[o.Module]+"; "+text, "; ")
	}
	return texts
}

func differences[T Module | Image | string | digest.Digest](kind string, before, after map[string]T, describe func(pin, other T) string) []Change {
	changes := map[string]Change{}
	for name, pin := range before {
		changes[name] = Change{Kind: kind, Name: name, From: describe(pin, after[name])}
	}
	for name, pin := range after {
		changes[name] = Change{kind, name, changes[name].From, describe(pin, before[name])}
	}
	differing := []Change{}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if change := changes[name]; change.From != change.To {
			differing = append(differing, change)
		}
	}
	return differing
}
