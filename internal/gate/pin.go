package gate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

// Pins is the lock as it should be.
type Pins struct {
	Lock    lockfile.Lock
	Changes []lockfile.Change
	// Unresolved says why an image has no pin. Lock keeps whatever entry it had.
	Unresolved   map[string]error
	noComponents error
}

// Err returns why images could not be pinned, if any could not.
func (p Pins) Err() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(p.Unresolved)) {
		errs = append(errs, fmt.Errorf("image %s: %w", name, p.Unresolved[name]))
	}
	return errors.Join(append(errs, p.noComponents)...)
}

// Pin keeps the pins that still fit and resolves the rest. It writes nothing. With
// Locked, a difference is an error, and only an update contacts any upstream.
func (g *Gate) Pin(ctx context.Context, update lockfile.Update) (Pins, error) {
	current, err := g.project.ReadLock()
	if err != nil {
		return Pins{}, err
	}
	refresh, err := g.toRefresh(update)
	if err != nil {
		return Pins{}, err
	}
	pins := Pins{Lock: lockfile.New(), Unresolved: map[string]error{}}
	maps.Copy(pins.Lock.Modules, g.project.Locked.Modules)
	pins.Lock.Overruled = g.project.Locked.Overruled
	var pending, composed []project.Image
	for _, i := range g.project.Images() {
		switch pin := current.Images[i.Name]; {
		case i.Name != i.Origin:
		case i.From == nil:
			composed = append(composed, i)
		case i.From.Digest != "":
			pins.Lock.Images[i.Name] = lockfile.Image{From: i.From.String(), Digest: i.From.Digest}
		case refresh[i.Name], pin.From != i.From.String() && !g.Locked, i.From.IsOnDisk() && moduleMoved(i, current, pins.Lock):
			pending = append(pending, i)
		case pin.From == i.From.String():
			pins.Lock.Images[i.Name] = pin
		default:
			pins.Lock.Images[i.Name] = lockfile.Image{From: i.From.String()}
		}
	}
	g.resolveAll(ctx, pending, current, &pins)
	g.pinInputs(ctx, composed, current, refresh, &pins)
	g.pinCluster(ctx, current, update, &pins)
	if pins.Changes = current.Changes(pins.Lock); g.Locked && len(pins.Changes) > 0 {
		return pins, outOfDate(pins.Changes, update.All || len(update.Names) > 0)
	}
	return pins, ctx.Err()
}

// moduleMoved reports whether an image is of a module that is now another, and so has other files.
func moduleMoved(i project.Image, before, after lockfile.Lock) bool {
	module, _, inModule := strings.Cut(i.Name, "/")
	was, is := before.Modules[module], after.Modules[module]
	return inModule && (was.Version != is.Version || was.Digest != is.Digest)
}

// Lock is Pin and Save, for the commands that lock on their way to judging some images.
// If one of those can't be pinned, its verdict says so; any other draws a warning.
func (g *Gate) Lock(ctx context.Context, wanted []project.Image) (Pins, error) {
	pins, err := g.Pin(ctx, lockfile.Update{})
	if err != nil {
		return pins, err
	}
	for _, change := range pins.Changes {
		g.Progress.Note("lock: " + change.String())
	}
	for _, name := range slices.Sorted(maps.Keys(pins.Unresolved)) {
		if !slices.ContainsFunc(wanted, func(i project.Image) bool { return i.Origin == name }) {
			g.Progress.Warn(fmt.Sprintf("image %s is not pinned: %v", name, pins.Unresolved[name]))
		}
	}
	if pins.noComponents != nil {
		g.Progress.Warn(pins.noComponents.Error())
	}
	return pins, g.Save(pins)
}

// Save writes the lock if it has changed or was never written.
func (g *Gate) Save(pins Pins) error {
	if g.Locked || len(pins.Changes) == 0 && g.project.HasLock() {
		return nil
	}
	return g.project.WriteLock(pins.Lock)
}

func outOfDate(changes []lockfile.Change, updating bool) error {
	command := "outfit lock"
	if updating {
		command += " --update"
	}
	lines := []string{project.LockFile + " is out of date:"}
	for _, change := range changes {
		lines = append(lines, "  "+change.String())
	}
	return fault.WithHint(fault.Differs.Errorf("%s", strings.Join(lines, "\n")), "run `"+command+"` and commit the result")
}

func (g *Gate) toRefresh(update lockfile.Update) (map[string]bool, error) {
	refresh, known := map[string]bool{}, map[string]bool{}
	for _, i := range g.project.Images() {
		module, _, _ := strings.Cut(i.Name, "/")
		known[i.Name], known[oci.RepositoryOf(i.Name)], known[oci.RepositoryOf(i.Name)+":"+i.Label()] = true, true, true
		if update.All || slices.ContainsFunc(update.Names, i.GoesBy) || slices.Contains(update.Names, module) {
			for _, within := range g.withParts(i) {
				refresh[within.Origin] = true
			}
		}
	}
	for name := range g.project.Modules {
		known[string(name)] = true
	}
	for _, name := range update.Names {
		if !known[name] {
			return nil, fault.Invalid.Errorf("there is no image or module %q%s", name, text.Suggest(name, slices.Collect(maps.Keys(known))))
		}
	}
	return refresh, nil
}

func (g *Gate) resolveAll(ctx context.Context, images []project.Image, current lockfile.Lock, pins *Pins) {
	ids, errs := parallel.Try(images, parallelImages, func(i project.Image) (digest.Digest, error) { return g.resolve(ctx, sourceOf(i)) })
	for n, i := range images {
		if errs[n] == nil {
			pins.Lock.Images[i.Name] = lockfile.Image{From: i.From.String(), Digest: ids[n]}
			continue
		}
		pins.Unresolved[i.Name] = errs[n]
		if pin, had := current.Images[i.Name]; had {
			pins.Lock.Images[i.Name] = pin
		}
	}
}

// resolve asks once in a run, so that all who name a tag get the same digest.
func (g *Gate) resolve(ctx context.Context, source oci.Source) (digest.Digest, error) {
	return g.resolved.Get(source, func() (id digest.Digest, err error) {
		repository, err := g.upstreams.Open(ctx, source)
		if err == nil {
			id, err = repository.Resolve(ctx, source.Tag)
		}
		if err != nil {
			return "", fmt.Errorf("resolving %s: %w", source, err)
		}
		return id, nil
	})
}

func sourceOf(i project.Image) oci.Source { return locate(i.Folder, *i.From) }

// locate makes a source's path absolute, if it has one.
func locate(folder string, source oci.Source) oci.Source {
	if source.IsOnDisk() {
		source.Location = project.Resolve(folder, source.Location)
	}
	return source
}
