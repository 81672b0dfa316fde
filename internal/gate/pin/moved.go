package pin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// Moved is an image, or an input of one, that no longer leads to its locked digest.
type Moved struct {
	Name   string        `json:"name"`
	From   string        `json:"from"`
	Locked digest.Digest `json:"locked"`
	// Now is empty if From leads to nothing.
	Now digest.Digest `json:"now"`
	// Gone means that the locked content can no longer be fetched.
	Gone bool `json:"gone,omitempty"`
	// Through is the project's image that has the input, if that isn't Name itself.
	Through string `json:"through,omitempty"`
}

// lockedSource is a reference or URL, and what it is locked to.
type lockedSource struct {
	folder, from string
	locked       digest.Digest
}

// use is a locked source that an image depends on.
type use struct {
	lockedSource
	name, through string
}

// Moved looks up each locked tag and input again. If some can't be, it returns the others and an error.
func (p Pinner) Moved(ctx context.Context) ([]Moved, error) {
	current, err := p.Project.ReadLock()
	if err != nil {
		return nil, err
	}
	uses := p.usesIn(current)
	lookups := p.newLookups()
	var answers parallel.Once[lockedSource, Moved]
	found, failures := parallel.Try(uses, parallelImages, func(u use) (Moved, error) {
		return answers.Get(u.lockedSource, func() (Moved, error) { return lookups.lookAgain(ctx, u.lockedSource) })
	})
	moved := []Moved{}
	var errs []error
	for n, m := range found {
		m.Name = uses[n].name
		m.Through = uses[n].through
		switch {
		case failures[n] != nil && m.Through == "":
			errs = append(errs, fmt.Errorf("image %s: %w", m.Name, failures[n]))
		case failures[n] == nil && (m.Gone || m.Now != m.Locked):
			moved = append(moved, m)
		}
	}
	return moved, errors.Join(errs...)
}

func (p Pinner) usesIn(current lockfile.Lock) []use {
	var uses []use
	for _, i := range p.Project.Images() {
		if i.Name != i.Origin {
			continue
		}
		for _, part := range build.WithParts(p.Project, i) {
			through := ""
			if part.Origin != i.Origin {
				through = part.Origin
			}
			for _, source := range lockedSourcesOf(part, current) {
				uses = append(uses, use{lockedSource: source, name: i.Name, through: through})
			}
		}
	}
	return uses
}

func lockedSourcesOf(i project.Image, current lockfile.Lock) []lockedSource {
	pinned := current.Images[i.Origin]
	if i.From != nil {
		if !isPinOf(pinned, i) {
			return nil
		}
		return []lockedSource{{i.Folder, pinned.From, pinned.Digest}}
	}
	var sources []lockedSource
	for _, from := range slices.Sorted(maps.Keys(pinned.Inputs)) {
		sources = append(sources, lockedSource{i.Folder, from, pinned.Inputs[from]})
	}
	return sources
}

func (l *lookups) lookAgain(ctx context.Context, s lockedSource) (Moved, error) {
	var url spec.DownloadURL
	if url.UnmarshalText([]byte(s.from)) != nil {
		return l.resolveAgain(ctx, s)
	}
	now, err := l.downloads.Get(ctx, url)
	if err != nil && !errors.Is(err, httpx.ErrGone) {
		return Moved{}, fmt.Errorf("downloading %s: %w", url.Public(), err)
	}
	return Moved{From: url.Public(), Locked: s.locked, Now: now, Gone: now != s.locked}, nil
}

func (l *lookups) resolveAgain(ctx context.Context, s lockedSource) (Moved, error) {
	m := Moved{From: s.from, Locked: s.locked}
	source, err := oci.ParseSource(s.from)
	if err != nil {
		return m, err
	}
	source = build.Locate(s.folder, source)
	if source.Digest == "" {
		m.Now, err = l.resolve(ctx, source)
		if m.Now == m.Locked || err != nil && !isMissing(err) {
			return m, err
		}
	}
	switch err := l.canFetch(ctx, source, s.locked); {
	case err == nil:
		m.Now = cmp.Or(source.Digest, m.Now)
	case isMissing(err):
		m.Gone = true
	default:
		return m, fmt.Errorf("reading %s: %w", source, err)
	}
	return m, nil
}

func isMissing(err error) bool {
	return errors.Is(err, oci.ErrNotFound) || errors.Is(err, fs.ErrNotExist)
}

func (l *lookups) canFetch(ctx context.Context, source oci.Source, id digest.Digest) error {
	repository, err := l.Copier.Upstreams.Open(ctx, source)
	if err != nil {
		return err
	}
	manifest, err := repository.Manifest(ctx, id)
	if err != nil {
		return err
	}
	return manifest.Close()
}
