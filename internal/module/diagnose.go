package module

import (
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/module/builtin"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// reportBadNames adds a fault for each name and constraint in outfit.yaml that nothing could meet, and
// reports whether it found any. The solver would stop at the first.
func (v *solverSource) reportBadNames(faults *yamldoc.Faults) bool {
	before := len(*faults)
	uses := v.project.Spec.Named()
	for _, use := range uses {
		s, err := v.inventory(use.Name)
		constraint := v.project.Spec.Modules[use.Name]
		switch {
		case err != nil, v.Offline && (s.repository == nil && v.hasServers() || s.repository != nil && s.repository.server != nil):
		case s.repository == nil:
			faults.Addf(use.At, "%s", v.noSuchModule(use.Name))
		case use.At == constraint.At && len(s.candidates) > 0 && !slices.ContainsFunc(s.versions(), constraint.Holds):
			faults.Addf(use.At, "%s, which %q doesn't allow", s.describe(use.Name), constraint)
		}
	}
	return len(*faults) > before
}

func (r *run) hasServers() bool {
	return slices.ContainsFunc(r.repositories, func(repository *openRepository) bool { return repository.server != nil })
}

func (r *run) noSuchModule(name spec.Name) string {
	known := slices.Collect(maps.Keys(r.current.Modules))
	others := []string{}
	for _, repository := range r.repositories {
		if !repository.isBuiltin() {
			others = append(others, string(repository.Name))
		}
		if repository.server != nil {
			continue
		}
		names, _ := repository.localNames() // only for a suggestion
		for _, n := range names {
			known = append(known, string(n))
		}
	}
	slices.Sort(known)
	known = slices.DeleteFunc(slices.Compact(known), func(n string) bool { return n == string(name) })
	where := fmt.Sprintf(": %s/%s/%s doesn't exist", project.ModulesFolder, name, pack.Manifest)
	if len(others) > 1 {
		where = " in " + text.Some(others)
	}
	if r.hasServers() && text.Nearest(string(name), known) == "" {
		return fmt.Sprintf("there is no module %q%s; `outfit module search` lists them", name, where)
	}
	return fmt.Sprintf("there is no module %q%s%s", name, where, text.Suggest(string(name), known))
}

func (s inventory) describe(name spec.Name) string {
	versions := s.versions()
	if e := s.candidates[versions[0]]; s.fixed && e.folder.Shown != "" {
		return fmt.Sprintf("%s has version %s", e.folder.Shown, e.Version)
	}
	slices.Reverse(versions)
	return fmt.Sprintf("repository %s has %s %s", s.repository.Name, name, text.Some(versions))
}

// loadAvailable gives the project the modules that need no request and whose version is certain.
func (r *run) loadAvailable(faults *yamldoc.Faults) {
	r.cancelRequests()
	parsed := map[spec.Name]parsedModule{}
	var take func(spec.Name)
	take = func(name spec.Name) {
		if _, taken := parsed[name]; taken {
			return
		}
		got := r.readAvailable(name)
		parsed[name] = got
		*faults = append(*faults, got.faults...)
		if got.module != nil {
			for dependency := range got.module.Dependencies {
				take(dependency)
			}
		}
	}
	for _, use := range r.project.Spec.Named() {
		take(use.Name)
	}
	for more := true; more; {
		r.install(parsed)
		r.project.Place(new(yamldoc.Faults)) // Validate reports these faults
		before := len(parsed)
		for _, name := range r.project.Placement.Unanswered {
			if r.hasServers() || r.readAvailable(name).module != nil {
				take(name)
			}
		}
		more = len(parsed) > before
	}
}

// readAvailable reads a module that is in a local folder, or is pinned and already cached.
func (r *run) readAvailable(name spec.Name) parsedModule {
	e, valid := r.validPin(name)
	pinned := r.current.Modules[string(name)].Version
	if !valid {
		e.repository = r.repositories[0]
		if own, _ := e.repository.copies(name); len(own) == 0 && !r.project.Spec.Source.Has("repositories") {
			e.repository = r.repositories[len(r.repositories)-1]
		}
	}
	if e.repository.server == nil {
		copies, _ := e.repository.copies(name) // resolving has reported that
		i := slices.IndexFunc(copies, func(c repository.Copy) bool { return c.Version.IsZero() || c.Version == pinned })
		if i < 0 {
			return parsedModule{}
		}
		e = e.repository.local(name, copies[i])
	}
	if !e.Version.IsZero() && !r.project.Spec.Modules[name].Holds(e.Version) {
		return parsedModule{}
	}
	got, _ := r.read(e) // it is then left unread
	return got
}

// checkSettings refuses settings for a module that the project doesn't have. A module that lies unused in
// ./modules may keep its settings.
func (r *run) checkSettings(faults *yamldoc.Faults) {
	p := r.project
	named := map[spec.Name]bool{}
	for _, use := range p.Spec.Listed() {
		named[use.Name] = named[use.Name] || use.Name != use.Module
	}
	r.checkSharedSettings(faults)
	for _, pair := range p.Spec.Source.Get("settings").Entries() {
		name := spec.Name(pair.Key)
		if _, valid := p.Spec.Settings[name]; !valid || named[name] || p.Modules[name].Module != nil ||
			slices.Contains(p.Unread, name) {
			continue
		}
		switch copies, _ := r.repositories[0].copies(name); {
		case len(copies) > 0:
			r.checkAlone(name, copies[len(copies)-1], pair.Value, faults)
		case !p.Spec.Source.Has("repositories") && !slices.Contains(builtin.Names(), name):
			faults.Addf(pair.At, "%s", r.noSuchModule(name))
		case len(p.Unread) == 0:
			faults.Addf(pair.At, "these settings would do nothing: the project has no module %q%s",
				name, text.Suggest(pair.Key, slices.Collect(maps.Keys(p.Locked.Modules))))
		}
	}
}

// checkSharedSettings refuses settings under a module's name when all its instances have other names.
func (r *run) checkSharedSettings(faults *yamldoc.Faults) {
	instances := map[string]spec.Name{}
	plain := map[string]bool{}
	for _, node := range slices.Sorted(maps.Keys(r.project.Placement.Nodes)) {
		for _, placed := range r.project.Placement.Nodes[node] {
			instances[string(placed.Use.Module)] = placed.Module
			plain[string(placed.Module)] = true
		}
	}
	for _, pair := range r.project.Spec.Source.Get("settings").Entries() {
		if instance := instances[pair.Key]; instance != "" && !plain[pair.Key] {
			faults.Addf(pair.At, "these settings would do nothing: an instance has its own, under its name, such as %s", instance)
		}
	}
}

// checkUnused validates what nothing has needed: the rest of ./modules, and each repository's folder.
func (r *run) checkUnused(faults *yamldoc.Faults) {
	for _, repository := range r.repositories {
		faults.Absorb(repository.missing)
	}
	own := r.repositories[0]
	names, err := own.folder.Names()
	if err != nil {
		faults.Addf(yamldoc.Start(project.ModulesFolder), "%v", err)
	}
	for _, name := range names {
		copies, _ := own.copies(name) // Names has just read them
		for _, c := range copies {
			if r.project.Modules[name].Path != own.local(name, c).folder.Path {
				r.checkAlone(name, c, nil, faults)
			}
		}
	}
}

func (r *run) checkAlone(name spec.Name, c repository.Copy, settings *yamldoc.Node, faults *yamldoc.Faults) {
	got, _ := r.read(r.repositories[0].local(name, c)) // a folder needs no fetching
	*faults = append(*faults, got.faults...)
	if got.module != nil {
		render.Alone(name, *got.module, settings, faults)
	}
}
