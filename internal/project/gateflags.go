package project

import (
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project/spec"
)

// GateFlags override keys of the `gate` block for one run, or where there is no project.
type GateFlags struct {
	Registry, Scanner string
	Advisories        []string
}

// ApplyTo replaces the keys whose flags were given.
func (f GateFlags) ApplyTo(settings *spec.Gate) error {
	if f.Registry != "" {
		if err := settings.Registry.UnmarshalText([]byte(f.Registry)); err != nil {
			return fault.Invalid.Errorf("--registry: %w", err)
		}
	}
	if f.Scanner != "" {
		if err := settings.Scanner.UnmarshalText([]byte(f.Scanner)); err != nil {
			return fault.Invalid.Errorf("--scanner: %w", err)
		}
		if settings.Scanner == spec.Zot && settings.Registry == "" {
			return fault.Invalid.Errorf("--scanner: Zot scans only its own images; name it in a project's gate.registry")
		}
	}
	if f.Advisories != nil {
		settings.Advisories = make([]spec.AdvisorySource, len(f.Advisories))
	}
	for i, written := range f.Advisories {
		source := &settings.Advisories[i]
		if err := source.UnmarshalText([]byte(written)); err != nil {
			return fault.Invalid.Errorf("--advisories: %w", err)
		}
		if !source.IsURL() {
			*source = spec.AdvisorySource(FromHere(string(*source)))
		}
	}
	return nil
}
