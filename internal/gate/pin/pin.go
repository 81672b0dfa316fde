// Package pin works out a project's lock: the digest of each image, of each input of a composed or built one,
// and of a cluster's components.
package pin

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
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

// How many images, and inputs of one image, are looked up at once.
const (
	parallelImages = 32
	parallelInputs = 4
)

// Pins is the lock as it should be.
type Pins struct {
	build.Pins
	Changes []lockfile.Change

	componentsErr error
}

// Err returns why images could not be pinned, if any could not.
func (p Pins) Err() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(p.Unresolved)) {
		errs = append(errs, fmt.Errorf("image %s: %w", name, p.Unresolved[name]))
	}
	return errors.Join(append(errs, p.componentsErr)...)
}

// Pinner pins one project. It remembers no answer from one call to the next.
type Pinner struct {
	build.Tools
	Project *project.Project
	// Locked forbids changing the lock.
	Locked bool
	// NodePlatforms returns those of the nodes that use an image. That of a node which has never been seen has no architecture.
	NodePlatforms func(project.Image) []oci.Platform
}

// lookups ask for each tag and URL once, so that all who name one get the same digest.
type lookups struct {
	Pinner
	tags      parallel.Once[oci.Source, digest.Digest]
	downloads *build.Downloads
}

func (p Pinner) newLookups() *lookups { return &lookups{Pinner: p, downloads: p.Downloader.Batch()} }

func (l *lookups) resolve(ctx context.Context, source oci.Source) (digest.Digest, error) {
	return l.tags.Get(source, func() (digest.Digest, error) { return l.Copier.Upstreams.Resolve(ctx, source) })
}

// pass is one call of Pin.
type pass struct {
	*lookups
	current lockfile.Lock
	// refresh has the origins whose pins the user wants moved.
	refresh map[string]bool
	pins    Pins
}

// Pin keeps the pins that still fit and resolves the rest. It builds nothing, and doesn't write the lock.
// With Locked, a difference is an error, and only an update contacts any upstream.
func (p Pinner) Pin(ctx context.Context, update lockfile.Update) (Pins, error) {
	return p.pin(ctx, update, demand{})
}

// PinAndBuild is Pin, but builds each image whose source differs from the lock.
func (p Pinner) PinAndBuild(ctx context.Context, update lockfile.Update) (Pins, error) {
	return p.pin(ctx, update, demand{all: true})
}

func (p Pinner) pin(ctx context.Context, update lockfile.Update, needed demand) (Pins, error) {
	current, err := p.Project.ReadLock()
	if err != nil {
		return Pins{}, err
	}
	refresh, err := p.toRefresh(update)
	if err != nil {
		return Pins{}, err
	}
	work := &pass{lookups: p.newLookups(), current: current, refresh: refresh}
	work.pins.Lock = lockfile.New()
	work.pins.Unresolved = map[string]error{}
	maps.Copy(work.pins.Lock.Modules, p.Project.Locked.Modules)
	work.pins.Lock.Overruled = p.Project.Locked.Overruled

	var copied, built, composed []project.Image
	for _, i := range p.Project.Images() {
		switch {
		case i.Name != i.Origin: // it is pinned under its origin
		case i.Build != nil:
			built = append(built, i)
		case i.From == nil:
			composed = append(composed, i)
		default:
			copied = append(copied, i)
		}
	}
	work.pinCopied(ctx, copied)
	if err := work.pinBuilt(ctx, built, needed); err != nil {
		return Pins{}, err
	}
	work.pinComposed(ctx, composed)
	work.pinCluster(ctx, update)

	pins := work.pins
	pins.Changes = current.Changes(pins.Lock)
	if p.Locked && len(pins.Changes) > 0 {
		return pins, outOfDate(pins.Changes, update.All || len(update.Names) > 0)
	}
	return pins, ctx.Err()
}

// pinCopied leaves an image the pin that it had, if it can't be given a new one.
func (p *pass) pinCopied(ctx context.Context, images []project.Image) {
	ids, errs := parallel.Try(images, parallelImages, func(i project.Image) (digest.Digest, error) { return p.digestOf(ctx, i) })
	for n, i := range images {
		if errs[n] == nil {
			p.pins.Lock.Images[i.Name] = lockfile.Image{From: i.From.String(), Digest: ids[n]}
			continue
		}
		p.pins.Unresolved[i.Name] = errs[n]
		if earlier, had := p.current.Images[i.Name]; had {
			p.pins.Lock.Images[i.Name] = earlier
		}
	}
}

// digestOf returns "" for an image that is new while the lock may not change.
func (p *pass) digestOf(ctx context.Context, i project.Image) (digest.Digest, error) {
	earlier := p.current.Images[i.Name]
	fits := isPinOf(earlier, i)
	switch {
	case i.From.Digest != "":
		return i.From.Digest, nil
	case p.isStale(i, *i.From), !fits && !p.Locked:
		return p.resolve(ctx, build.SourceOf(i))
	case fits:
		return p.keepUnlessRebuilt(ctx, build.SourceOf(i), earlier.Digest)
	default:
		return "", nil
	}
}

// isPinOf reports whether an entry of the lock is for the source that a copied image has now.
func isPinOf(pinned lockfile.Image, i project.Image) bool { return pinned.From == i.From.String() }

// isStale reports whether the user wants an image's pins moved, or a source is a file of a module that is now another.
func (p *pass) isStale(i project.Image, source oci.Source) bool {
	if p.refresh[i.Origin] {
		return true
	}
	module, _, inModule := strings.Cut(i.Name, "/")
	before := p.current.Modules[module]
	after := p.pins.Lock.Modules[module]
	return source.IsOnDisk() && inModule && (before.Version != after.Version || before.Digest != after.Digest)
}

// Lock is Pin and Save, for the commands that lock on their way to judging some images.
// If one of those can't be pinned, its verdict says so; any other draws a warning.
// It builds only what those need, and saves nothing if a build fails.
func (p Pinner) Lock(ctx context.Context, wanted []project.Image) (Pins, error) {
	needed := demand{names: map[string][]string{}}
	for _, i := range wanted {
		for _, part := range build.WithParts(p.Project, i) {
			needed.names[part.Origin] = append(needed.names[part.Origin], part.Name)
		}
	}
	pins, err := p.pin(ctx, lockfile.Update{}, needed)
	if err != nil {
		return pins, err
	}
	reporter := p.Copier.Progress
	for _, change := range pins.Changes {
		reporter.Note("lock: " + change.String())
	}
	for _, name := range slices.Sorted(maps.Keys(pins.Unresolved)) {
		isWanted := slices.ContainsFunc(wanted, func(i project.Image) bool { return i.Origin == name })
		if !isWanted && !errors.Is(pins.Unresolved[name], errNotBuilt) {
			reporter.Warn(fmt.Sprintf("image %s is not pinned: %v", name, pins.Unresolved[name]))
		}
	}
	if pins.componentsErr != nil {
		reporter.Warn(pins.componentsErr.Error())
	}
	return pins, p.Save(pins)
}

// Save writes the lock if it has changed or was never written.
func (p Pinner) Save(pins Pins) error {
	if p.Locked || len(pins.Changes) == 0 && p.Project.HasLock() {
		return nil
	}
	return p.Project.WriteLock(pins.Lock)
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

func (p Pinner) toRefresh(update lockfile.Update) (map[string]bool, error) {
	refresh := map[string]bool{}
	var known []string
	for _, i := range p.Project.Images() {
		repository := oci.RepositoryOf(i.Name)
		known = append(known, i.Name, repository, repository+":"+i.Label())
		module, _, _ := strings.Cut(i.Name, "/")
		// Whoever overrides an image means what its tag leads to now.
		if update.All || p.Project.Overrides(i.Name) || slices.ContainsFunc(update.Names, i.GoesBy) || slices.Contains(update.Names, module) {
			for _, part := range build.WithParts(p.Project, i) {
				refresh[part.Origin] = true
			}
		}
	}
	for name := range p.Project.Modules {
		known = append(known, string(name))
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for _, name := range update.Names {
		if !slices.Contains(known, name) {
			return nil, fault.Invalid.Errorf("there is no image or module %q%s", name, text.Suggest(name, known))
		}
	}
	return refresh, nil
}
