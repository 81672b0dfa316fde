package module

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/project/spec"
)

// warn points out what may surprise the user about a choice.
func (c *choice) warn() {
	v := c.solverSource
	for _, name := range slices.Sorted(maps.Keys(c.parsed)) {
		chosen := c.parsed[name]
		for _, higher := range v.repositories[:slices.Index(v.repositories, chosen.repository)] {
			if _, err := os.Lstat(filepath.Join(string(higher.folder), string(name))); higher.server == nil && err == nil {
				v.Progress.Warn(fmt.Sprintf("%s/%s has no %s, nor a folder such as 1.0.0 that has one, so %s comes from %s",
					higher.shown, name, pack.Manifest, name, chosen.repository.Name))
			}
		}
		if !slices.Contains(v.Update.Names, string(name)) || v.project.Spec.Resolution.Strategy != spec.Strategy(resolver.Latest) {
			continue
		}
		s, _ := v.inventory(name) // it is already loaded
		if latest := s.latest(v.project.Spec.Resolution.AllowPrerelease, chosen.Version); latest != chosen.Version {
			v.Progress.Note(fmt.Sprintf("%s gets %s rather than %s; see `outfit why %[1]s`, and update the modules that hold it back too",
				name, chosen.Version, latest))
		}
	}
}

// markPinsUnchecked is for a check that finds that the pinned versions conflict. Only the repositories
// could tell whether other versions fit, so no module from one counts as checked.
func (r *run) markPinsUnchecked(unsolved error) {
	_, sentences, _ := strings.Cut(unsolved.Error(), "\n  ")
	r.Progress.Warn(fmt.Sprintf("%v, so `outfit lock` must find others:\n  %s", errNoSolution, sentences))
	for name := range r.project.Modules {
		if r.current.Modules[string(name)].Digest != "" {
			r.project.Unread = append(r.project.Unread, name)
		}
	}
	slices.Sort(r.project.Unread)
}
