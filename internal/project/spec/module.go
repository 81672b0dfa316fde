package spec

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

var scpPattern = regexp.MustCompile(`^[\w.-]+@[\w.-]+:\S+$`)

// Module is module.yaml.
type Module struct {
	Source *yamldoc.Node `doc:"source"`
	Summary

	// RenamedFrom is the name that the module had.
	RenamedFrom Name `json:"renamed_from"`

	// These describe the module to its readers and decide nothing.
	Author     string       `json:"author" doc:"blank"`
	License    string       `json:"license" doc:"blank"`
	Homepage   resource.URL `json:"homepage" doc:"blank"`
	Repository CloneURL     `json:"repository" doc:"blank"`

	Requires  []Use `json:"requires"`
	Optional  []Use `json:"optional"`
	Conflicts []Use `json:"conflicts"`

	resource.Needs

	Settings *yamldoc.Node              `json:"settings"`
	Images   map[ImageName]Image        `json:"images"`
	Volumes  map[VolumeName]NamedVolume `json:"volumes"`
	// Install stays undecoded until placeholders are filled, since one may stand for
	// a value of any type. Each entry then becomes a Resource.
	Install    []*yamldoc.Node   `json:"install"`
	Timeout    resource.Duration `json:"timeout"`
	RetryCount int               `json:"retry_count"`
	Revert     bool              `json:"revert"`
	// These stay undecoded for the same reason.
	Phases         []*yamldoc.Node `json:"phases"`
	ReadinessProbe *yamldoc.Node   `json:"readiness_probe"`
	HealthChecks   []*yamldoc.Node `json:"health_checks"`
	Backup         *yamldoc.Node   `json:"backup"`

	Wiring
}

// ModuleType is a label for the kind of thing that a module installs.
type ModuleType string

const defaultType ModuleType = "taskserv"

// UnmarshalText validates the label.
func (t *ModuleType) UnmarshalText(text []byte) error {
	return setOneOf(t, text, "module type")
}

// Words returns the choices.
func (ModuleType) Words() []string { return []string{string(defaultType), "provider", "cluster"} }

// CloneURL is where a module's source is kept: a URL, or git's USER@HOST:PATH.
type CloneURL string

// UnmarshalText validates the URL.
func (u *CloneURL) UnmarshalText(text []byte) error {
	if parsed, err := url.Parse(string(text)); (err != nil || parsed.Scheme == "" || parsed.Host == "") && !scpPattern.Match(text) {
		return fmt.Errorf("%q is not a URL such as https://example.com/shop/postgres", text)
	}
	*u = CloneURL(text)
	return nil
}

// Validate checks what the keys' types don't.
func (m *Module) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if m.Settings != nil && m.Settings.Kind != yamldoc.Map {
		faults.Addf(m.Settings.At, "expected a map of settings, found %s", m.Settings.Kind)
		m.Settings = nil
	}
	if m.Timeout == 0 {
		faults.Addf(n.Where("timeout"), "the timeout must be more than 0")
	}
	m.validateRelations(faults)
	m.validateWiring(n, faults)
}

// validateRelations refuses what could never hold.
func (m *Module) validateRelations(faults *yamldoc.Faults) {
	if own, found := m.Dependencies[m.Name]; found {
		faults.Addf(own.At, "%s can't depend on itself", m.Name)
	}
	for _, uses := range [][]Use{m.Provides, slices.Concat(m.Requires, m.Optional), m.Conflicts} {
		refuseRepeats(uses, "", faults)
	}
	for _, conflict := range m.Conflicts {
		if _, needed := m.Dependencies[conflict.Name]; needed {
			faults.Addf(conflict.At, "%s can't both depend on %s and conflict with it", m.Name, conflict.Name)
		}
	}
}

// RefuseOutsidePaths is for a module that is shared, whose images may read no file but its own.
func (m *Module) RefuseOutsidePaths(faults *yamldoc.Faults) {
	check := func(at yamldoc.Position, written string) {
		if written != "" && isOutside(written) {
			faults.Addf(at, "%q reaches outside its module", written)
		}
	}
	for _, i := range m.Images {
		if i.From != nil && i.From.IsOnDisk() {
			check(i.Source.Where("from"), i.From.Location)
		}
		if i.Build != nil {
			i.Build.refuseOutsidePaths(faults)
		}
		if i.Source.Has("publish") {
			faults.Addf(i.Source.Where("publish"), "a shared module can't publish, which would push with the logins of whoever uses it")
		}
		for _, v := range i.Variants {
			for _, input := range i.Inputs(v) {
				check(input.At, input.File)
				if input.Image.IsOnDisk() {
					check(input.At, input.Image.Location)
				}
			}
		}
	}
}

// Offers returns what the module provides, its own name first.
func (m *Module) Offers() []Name {
	offers := []Name{m.Name}
	for _, provided := range m.Provides {
		if provided.Name != "" && !slices.Contains(offers, provided.Name) {
			offers = append(offers, provided.Name)
		}
	}
	return offers
}

// ParseModule reads module.yaml. The result holds as much as was valid, and is nil
// only if nothing could be read.
func ParseModule(file string, data []byte, faults *yamldoc.Faults) *Module {
	root := parseFormat(file, data, "module", faults)
	if root == nil {
		return nil
	}
	m := &Module{Summary: Summary{Format: Format, Type: defaultType}, Timeout: resource.Duration(10 * time.Minute), RetryCount: 3, Revert: true}
	yamldoc.Decode(&yamldoc.Decoder{Faults: faults}, root, m)
	return m
}
