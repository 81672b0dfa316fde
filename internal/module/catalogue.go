package module

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/builtin"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/module/resolver"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// The catalogue's modules are built in. Unlike the other built-in ones they have versions and are locked by digest.

// builtinCopies returns a built-in module's versions, or one copy without a version.
func builtinCopies(name spec.Name) (copies []repository.Copy) {
	for _, at := range builtin.Versions(name) {
		copies = append(copies, repository.Copy{Version: at})
	}
	if len(copies) == 0 && slices.Contains(builtin.Names(), name) {
		return []repository.Copy{{}}
	}
	return copies
}

// cataloguePin returns a module's pin, if that is from the catalogue and isn't being updated.
func (r *run) cataloguePin(name spec.Name) (lockfile.Module, bool) {
	pin := r.current.Modules[string(name)]
	return pin, pin.Repository == lockfile.BuiltinRepository && pin.Digest != "" && !r.updates(name)
}

// builtinInventory offers the locked version even if this Outfit lacks it, or the solver would quietly take another.
func (v *solverSource) builtinInventory(in *openRepository, name spec.Name) (inventory, error) {
	found, err := localInventory(in, name)
	pin, pinned := v.cataloguePin(name)
	stated := v.project.Spec.Resolution
	if err != nil || !pinned || !stated.PinVersions && stated.Strategy != spec.Strategy(resolver.Strict) {
		return found, err
	}
	if found.repository == nil {
		found = inventory{repository: in, candidates: map[version.Version]candidate{}}
	}
	found.candidates[pin.Version] = in.local(name, repository.Copy{Version: pin.Version})
	return found, nil
}

// catalogueContent returns the very content that the lock names: this Outfit's own, or else what a bundle has brought.
func (r *run) catalogueContent(e candidate) (content, error) {
	own, err := builtin.Open(e.name, e.Version)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return content{}, e.wrapError(err)
	}
	pin, pinned := r.cataloguePin(e.name)
	if !pinned || pin.Version != e.Version || pin.Digest == own.Digest {
		return content{e.folder, own.Digest}, e.wrapError(err)
	}
	folder, err := r.project.ModuleStore().Open(pin.Digest)
	if !errors.Is(err, fs.ErrNotExist) {
		return content{project.ModuleFolder{Path: folder, Shown: e.folder.Shown}, pin.Digest}, e.wrapError(err)
	}
	err = fmt.Errorf("%s names the built-in module %s, which this Outfit doesn't have", project.LockFile, e)
	if own.Digest != "" {
		err = fmt.Errorf("the built-in module %s isn't the one that %s names\n  locked: %s\n  found:  %s", e, project.LockFile, pin.Digest, own.Digest)
	}
	err = fault.WithHint(err, "use the Outfit that wrote the lock, or a newer one")
	if len(builtin.Versions(e.name)) > 0 {
		err = fault.WithHint(err, fmt.Sprintf("to take this Outfit's %s in its place, run `outfit lock --update %[1]s`", e.name))
	}
	return content{}, err
}

// refuseCatalogueInPlaceOfOwn keeps the catalogue from standing in for a locked module of the user's that has gone
// missing, as in a clone that lacks its folder. Only an update that names it, or of a repository that has left the project, may.
func (c *choice) refuseCatalogueInPlaceOfOwn() error {
	v := c.solverSource
	var names, sources []string
	for _, name := range slices.Sorted(maps.Keys(c.parsed)) {
		chosen := c.parsed[name]
		from := v.current.Modules[string(name)].Repository
		if !chosen.repository.isBuiltin() || chosen.digest == "" || from == "" || from == lockfile.BuiltinRepository {
			continue
		}
		isListed := slices.ContainsFunc(v.repositories, func(r *openRepository) bool { return string(r.Name) == from })
		if slices.Contains(v.Update.Names, string(name)) || v.Update.All && !isListed {
			continue
		}
		names = append(names, string(name))
		sources = append(sources, fmt.Sprintf("%s from %s", name, from))
	}
	if len(names) == 0 {
		return nil
	}
	err := fault.Invalid.Errorf("%s has %s, which can't be found there now; a built-in module of the same name may be another program",
		project.LockFile, text.Some(sources))
	return fault.WithHint(err, fmt.Sprintf("put it back; or to change to what is built in, run `outfit lock --update %s`", strings.Join(names, " ")))
}
