package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// Query is what to search for. What is empty matches anything.
type Query struct {
	// Words must each be in the name, the description, a tag or a provision.
	Words          []string
	ModuleType     spec.ModuleType
	RepositoryType spec.RepositoryType
}

// Match is a module in one repository, described by its newest version.
type Match struct {
	Name        spec.Name       `json:"name"`
	Version     version.Version `json:"version"`
	Repository  spec.Name       `json:"repository"`
	Type        spec.ModuleType `json:"type"`
	Description string          `json:"description"`
	Tags        []string        `json:"tags"`
	Provides    []spec.Use      `json:"provides"`
	// Versions are all of them, newest first.
	Versions []version.Version `json:"versions"`
	// HiddenBy is the repository that the project would take this name from instead.
	HiddenBy spec.Name `json:"hidden_by,omitempty"`
}

// Search looks in every enabled repository. If some can't be searched, it returns what the
// others have, and an error.
func Search(ctx context.Context, p *project.Project, query Query, options Options) ([]Match, error) {
	r := start(ctx, p, options)
	defer r.end()
	v := &solverSource{run: r, lockedOnly: true}
	matches := []Match{}
	errs := []error{}
	for _, in := range r.repositories {
		if query.RepositoryType != "" && in.Type != query.RepositoryType {
			continue
		}
		names, err := r.names(in, query)
		errs = append(errs, err)
		found, failures := parallel.Try(names, parallelModules, func(name spec.Name) (*Match, error) {
			return v.examine(in, name, query)
		})
		errs = append(errs, failures...)
		for _, match := range found {
			if match != nil {
				matches = append(matches, *match)
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(a.Name, b.Name) })
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) > mostErrorsShown {
		errs = append(errs[:mostErrorsShown], fmt.Errorf("and %d more", len(errs)-mostErrorsShown))
	}
	return matches, errors.Join(errs...)
}

const mostErrorsShown = 10

func (r *run) names(in *openRepository, query Query) (names []spec.Name, err error) {
	switch {
	case in.missing != nil:
		return nil, in.missing
	case in.server == nil:
		names, err = in.localNames()
	default:
		names, err = in.server.names()
		if r.Offline {
			r.Progress.Warn(fmt.Sprintf("repository %s: offline, only the modules in the cache are searched", in.Name))
		}
	}
	if errors.Is(err, repository.ErrUnlisted) {
		r.Progress.Warn(fmt.Sprintf("repository %s: %v, so only a module's whole name finds one there", in.Name, err))
		for _, word := range query.Words {
			if name := new(spec.Name); name.UnmarshalText([]byte(strings.ToLower(word))) == nil {
				names = append(names, *name)
			}
		}
		err = nil
	}
	slices.Sort(names)
	return slices.Compact(names), in.wrapError(err)
}

// examine passes over, with a warning, what isn't a valid module: a namespace may hold other things.
//
//nolint:nilnil // most modules are no match
func (v *solverSource) examine(in *openRepository, name spec.Name, query Query) (*Match, error) {
	s, err := v.inventoryIn(in, name)
	if err == nil && len(s.candidates) == 0 {
		return nil, nil
	}
	var summary spec.Summary
	versions := s.versions()
	slices.Reverse(versions)
	newest := max(slices.IndexFunc(versions, func(at version.Version) bool {
		return !at.IsPrerelease() || v.project.Spec.Resolution.AllowPrerelease
	}), 0)
	if err == nil {
		summary, err = v.summary(s.candidates[versions[newest]])
	}
	if err != nil && (fault.KindOf(err) == fault.Invalid || errors.Is(err, errOffline)) {
		v.Progress.Warn(fmt.Sprintf("%s in %s is passed over: %v", name, in.Name, err))
		return nil, nil
	}
	if err != nil || !query.matches(name, summary) {
		return nil, err
	}
	match := &Match{
		Name:        name,
		Version:     versions[newest],
		Repository:  in.Name,
		Type:        summary.Type,
		Description: summary.Description,
		Tags:        append([]string{}, summary.Tags...),
		Provides:    append([]spec.Use{}, summary.Provides...),
		Versions:    versions,
	}
	if first, err := v.search(name); err == nil && first.repository != in { // searching that one reports an error
		match.HiddenBy = first.repository.Name
	}
	return match, nil
}

func (q Query) matches(name spec.Name, summary spec.Summary) bool {
	texts := append([]string{string(name), summary.Description}, summary.Tags...)
	for _, provided := range summary.Provides {
		texts = append(texts, string(provided.Name))
	}
	text := strings.ToLower(strings.Join(texts, "\n"))
	return (q.ModuleType == "" || q.ModuleType == summary.Type) &&
		!slices.ContainsFunc(q.Words, func(word string) bool { return !strings.Contains(text, strings.ToLower(word)) })
}
