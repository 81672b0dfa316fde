package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/module/builtin"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// Export is a bundle that is about to be written.
type Export struct {
	project *project.Project
	gate    *gate.Gate
	path    string
	// base is empty for a whole bundle.
	base, manifest *manifest
	staging        blob.Folder
	openers        map[digest.Digest]opener
	packer         *ignore.Packer
	leftOut        []string
}

// LeftOut returns the paths that ignore files kept out of the bundle, once Run has written it.
func (e *Export) LeftOut() []string {
	return append([]string{}, slices.Compact(slices.Sorted(slices.Values(e.leftOut)))...)
}

// NewExport checks the two files, before any work is done. since may be empty.
func NewExport(ctx context.Context, p *project.Project, g *gate.Gate, path, since string) (*Export, error) {
	e := &Export{project: p, gate: g, path: path, base: &manifest{}, openers: map[digest.Digest]opener{}}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return nil, fault.Invalid.Errorf("%s is not a folder", filepath.Dir(path))
	}
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() || path == since || info.Size() > 0 && !isBundle(ctx, path) {
			return nil, fault.Invalid.Errorf("%s is already there, and is not a bundle that can be replaced; name another file", path)
		}
	}
	if since == "" {
		return e, nil
	}
	earlier, err := open(ctx, since)
	if err != nil {
		return nil, err
	}
	defer earlier.Close()
	e.base = earlier.manifest
	return e, earlier.requireProject(p.Spec.Name)
}

func isBundle(ctx context.Context, path string) bool {
	r, err := open(ctx, path)
	return err == nil && r.Close() == nil
}

func (r *reader) requireProject(name spec.Name) error {
	if r.Project != name {
		return fault.Invalid.Errorf("%s is a bundle of the project %s, and this one is %s", r.path, r.Project, name)
	}
	return nil
}

// Run locks and mirrors all of the project's images, calls onVerdicts, and writes the bundle if all are accepted.
func (e *Export) Run(ctx context.Context, onVerdicts func([]gate.Result)) (Summary, error) {
	// No platforms are named, since the other site's nodes may be of any.
	pins, results, err := e.gate.LockAndMirror(ctx, e.project, e.project.Images(), nil)
	if err != nil {
		return Summary{}, err
	}
	onVerdicts(results)
	return e.write(ctx, pins.Lock, results)
}

// write is for the results of mirroring all of the project's images. The file appears whole or not at all.
func (e *Export) write(ctx context.Context, lock lockfile.Lock, results []gate.Result) (_ Summary, err error) {
	images, err := e.gate.Export(results)
	if err != nil {
		return Summary{}, fault.WithHint(err, "a bundle holds only admitted images, so none was written")
	}
	e.manifest, err = e.newManifest(lock, images.Images)
	if err != nil {
		return Summary{}, err
	}
	e.staging, err = stage(e.project.Cache)
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(e.staging))) }()
	e.addImages(ctx, images)
	if err := errors.Join(e.addModules(), e.addFiles(), e.addAdvisories(ctx, images.Ecosystems)); err != nil {
		return Summary{}, err
	}
	transfer := e.manifest.announce("writing", e.gate.Progress)
	defer transfer.Done()
	err = atomicfile.Write(e.path, 0o600, func(to io.Writer) error { return e.manifest.write(ctx, to, e.openers, transfer) })
	return e.manifest.summary(), err
}

func (e *Export) newManifest(lock lockfile.Lock, images []gate.Exported) (*manifest, error) {
	encoded, err := lock.Encode()
	return &manifest{
		Format:     formatFor(images),
		Project:    e.project.Spec.Name,
		Exported:   e.gate.Now().UTC().Truncate(time.Millisecond),
		Since:      e.base.digest,
		Lock:       string(encoded),
		Files:      map[string]file{},
		Modules:    map[digest.Digest]digest.Digest{},
		Images:     images,
		ImageBlobs: map[digest.Digest]int64{},
		Contents:   map[digest.Digest]int64{},
		lock:       lock,
	}, err
}

func (e *Export) addImages(ctx context.Context, images *gate.ExportSet) {
	for _, b := range images.Blobs {
		e.manifest.ImageBlobs[b.Digest] = b.Size
		if _, had := e.base.ImageBlobs[b.Digest]; !had {
			e.include(b.Digest, b.Size, func() (io.ReadCloser, error) { return images.Open(ctx, b) })
		}
	}
}

// stage makes a temporary folder on the cache's disk.
func stage(cache string) (blob.Folder, error) {
	if err := project.MakeCache(cache); err != nil {
		return "", err
	}
	folder, err := os.MkdirTemp(cache, atomicfile.TempPrefix)
	return blob.Folder(folder), err
}

func (e *Export) include(id digest.Digest, size int64, open opener) {
	e.manifest.Contents[id] = size
	e.openers[id] = open
}

func (e *Export) includeStaged(id digest.Digest) {
	size, _ := e.staging.Size(id) // opening it reports its absence
	e.include(id, size, func() (io.ReadCloser, error) { return e.staging.Open(id) })
}

// addModules packs those from servers and from the catalogue. The others travel as files.
func (e *Export) addModules() error {
	for name, pin := range e.manifest.lock.Modules {
		if pin.Digest == "" {
			continue
		}
		packed, err := e.staging.Create("", func(to io.Writer) error {
			if folder := e.project.Modules[spec.Name(name)].Path; folder != "" {
				_, err := pack.Pack(to, folder, nil) // its locked digest covers every file
				return err
			}
			archive, err := builtin.Archive(spec.Name(name), pin.Version) // the site's Outfit may be older
			if err == nil {
				_, err = to.Write(archive)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("packing the module %s: %w", name, err)
		}
		e.manifest.Modules[pin.Digest] = packed.Digest
		if e.base.Modules[pin.Digest] == "" {
			e.includeStaged(packed.Digest)
		}
	}
	return nil
}

func (e *Export) addAdvisories(ctx context.Context, ecosystems []string) (err error) {
	if scanner := e.project.Spec.Gate.Scanner; scanner != spec.Builtin && len(e.manifest.Images) > 0 {
		e.gate.Progress.Warn(fmt.Sprintf("%s's own database is not in the bundle; the other site needs that too", scanner))
	}
	if len(ecosystems) > 0 {
		e.manifest.Advisories, err = e.gate.Advisories.Export(ctx, ecosystems, e.base.Advisories, e.staging)
	}
	for _, carried := range e.manifest.Advisories {
		e.includeStaged(carried.Index)
	}
	return err
}
