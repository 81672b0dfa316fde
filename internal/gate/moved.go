package gate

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

// pinning is a reference or URL, and what it is locked to.
type pinning struct {
	folder, from string
	locked       digest.Digest
}

// Moved looks up each locked tag and input again. If some can't be, it returns the others and an error.
func (g *Gate) Moved(ctx context.Context) ([]Moved, error) {
	current, err := g.project.ReadLock()
	if err != nil {
		return nil, err
	}
	type use struct {
		pinning
		name, through string
	}
	var uses []use
	for _, i := range g.project.Images() {
		if i.Name != i.Origin {
			continue
		}
		for _, within := range g.withParts(i) {
			through := ""
			if within.Origin != i.Origin {
				through = within.Origin
			}
			for _, p := range pinningsOf(within, current) {
				uses = append(uses, use{p, i.Name, through})
			}
		}
	}
	var answers parallel.Once[pinning, Moved]
	found, failures := parallel.Try(uses, parallelImages, func(u use) (Moved, error) {
		return answers.Get(u.pinning, func() (Moved, error) { return g.lookAgain(ctx, u.pinning) })
	})
	moved, errs := []Moved{}, []error{}
	for n, m := range found {
		m.Name, m.Through = uses[n].name, uses[n].through
		if err := failures[n]; err != nil && m.Through == "" {
			errs = append(errs, fmt.Errorf("image %s: %w", m.Name, err))
		} else if err == nil && (m.Gone || m.Now != m.Locked) {
			moved = append(moved, m)
		}
	}
	return moved, errors.Join(errs...)
}

// withParts returns an image and then all that it is composed from, however indirectly, each once.
func (g *Gate) withParts(i project.Image) []project.Image {
	all := []project.Image{i}
	for n := 0; n < len(all); n++ {
		for _, part := range g.project.Parts(all[n]) {
			if !slices.ContainsFunc(all, func(seen project.Image) bool { return seen.Origin == part.Origin }) {
				all = append(all, part)
			}
		}
	}
	return all
}

func pinningsOf(i project.Image, current lockfile.Lock) (pinnings []pinning) {
	pin := current.Images[i.Origin]
	if i.From != nil {
		if pin.From == i.From.String() {
			pinnings = append(pinnings, pinning{i.Folder, pin.From, pin.Digest})
		}
		return pinnings
	}
	for _, from := range slices.Sorted(maps.Keys(pin.Inputs)) {
		pinnings = append(pinnings, pinning{i.Folder, from, pin.Inputs[from]})
	}
	return pinnings
}

func (g *Gate) lookAgain(ctx context.Context, p pinning) (m Moved, err error) {
	m.From, m.Locked = p.from, p.locked
	if url := new(spec.DownloadURL); url.UnmarshalText([]byte(p.from)) == nil {
		m.From = url.Public()
		if m.Now, err = g.download(ctx, *url); err != nil && !errors.Is(err, httpx.ErrGone) {
			return m, fmt.Errorf("downloading %s: %w", m.From, err)
		}
		m.Gone = m.Now != m.Locked
		return m, nil
	}
	source, err := oci.ParseSource(p.from)
	if source = locate(p.folder, source); err != nil {
		return m, err
	}
	if source.Digest == "" {
		if m.Now, err = g.resolve(ctx, source); m.Now == m.Locked || err != nil && !isMissing(err) {
			return m, err
		}
	}
	if err = g.canFetch(ctx, source, p.locked); err == nil {
		m.Now = cmp.Or(source.Digest, m.Now)
	} else if m.Gone = isMissing(err); !m.Gone {
		return m, fmt.Errorf("reading %s: %w", source, err)
	}
	return m, nil
}

func isMissing(err error) bool {
	return errors.Is(err, oci.ErrNotFound) || errors.Is(err, fs.ErrNotExist)
}

func (g *Gate) canFetch(ctx context.Context, source oci.Source, id digest.Digest) error {
	repository, err := g.upstreams.Open(ctx, source)
	if err != nil {
		return err
	}
	manifest, err := repository.Manifest(ctx, id)
	if err != nil {
		return err
	}
	return manifest.Close()
}
