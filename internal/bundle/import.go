package bundle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/scan/advisory"
)

// placedFile, in the cache, has the files of the last bundle. Without it, none is replaced.
const placedFile = "bundled-files-v1.json"

// Imported is a bundle, and what it changed.
type Imported struct {
	Summary
	Changes []lockfile.Change `json:"changes"`
	Placement

	manifest *manifest
}

// departures returns a sentence for each local module and composed image that the project
// now has otherwise than the bundle does.
func (i Imported) departures(p *project.Project, results []gate.Result) (sentences []string) {
	for _, name := range slices.Sorted(maps.Keys(p.Modules)) {
		repository := p.Locked.Modules[string(name)].Repository
		own := p.Modules[name]
		if differs(p, own.Path, filepath.Join(p.Imported(repository), string(name))) {
			sentences = append(sentences, fmt.Sprintf("%s differs from the bundle's copy, which isn't used while the folder of repository %s exists", own.Folder, repository))
		}
	}
	for _, r := range results {
		for _, carried := range i.manifest.Images {
			if carried.Name == r.Name && r.Digest != "" && carried.Digest != r.Digest {
				sentences = append(sentences, fmt.Sprintf("image %s is %s here, and %s in the bundle; its recipe, its files or SOURCE_DATE_EPOCH differ", r.Name, r.Digest, carried.Digest))
			}
		}
	}
	return sentences
}

// differs reports whether a bundle has a copy of a module, and that isn't what a bundle would take from its folder here.
func differs(p *project.Project, folder, imported string) bool {
	if _, err := os.Stat(imported); err != nil || folder == imported {
		return false
	}
	packer, err := p.Packer(folder)
	if err != nil {
		return true
	}
	omitted, omitErr := packer.Omitted(folder)
	here, hereErr := pack.DigestWithout(folder, omitted)
	bundled, bundledErr := pack.DigestWithout(imported, omitted)
	return errors.Join(omitErr, hereErr, bundledErr) != nil || here != bundled
}

type importer struct {
	*reader
	project *project.Project
	gate    *gate.Gate
	staging blob.Folder
	files   placer
}

// Import verifies a whole bundle, and only then gives its content to the project in a
// folder, which may be empty. expected may be "". The images become candidates.
func Import(ctx context.Context, folder, path string, expected digest.Digest, options gate.Options) (result Imported, err error) {
	i := &importer{}
	i.reader, err = open(ctx, path)
	if err != nil {
		return result, err
	}
	defer i.Close()
	if expected != "" && expected != i.digest {
		return result, fault.Refused.Errorf("%s is not the bundle that was expected\n  expected: %s\n  found:    %s", path, expected, i.digest)
	}
	result.Changes, err = i.openProject(folder)
	if err != nil {
		return result, err
	}
	if options.Locked && len(result.Changes) > 0 {
		return result, fault.Differs.Errorf("the bundle would change %s: %s", project.LockFile, text.Some(result.Changes))
	}
	held, err := gate.Exclude(ctx, i.project.Cache, options.Progress)
	if err != nil {
		return result, err
	}
	defer held.Close()
	options.Alone = true
	options.Offline = true
	i.gate, err = gate.Open(ctx, gate.DefaultConfig(i.project.Folder, i.project.Cache), options)
	if err != nil {
		return result, err
	}
	defer i.gate.Close()
	if err := i.run(ctx); err != nil {
		return result, err
	}
	result.Summary = i.summary()
	result.Placement = i.files.shown()
	result.manifest = i.manifest
	return result, nil
}

// openProject returns how its lock would change.
func (i *importer) openProject(folder string) ([]lockfile.Change, error) {
	var faults yamldoc.Faults
	own, err := project.Read(folder, &faults)
	if err == nil && (own.Spec == nil || own.Spec.Name == "") {
		err = faults.Err() // there is no telling whose lock this is
	} else if err == nil {
		err = i.requireProject(own.Spec.Name)
	}
	if err != nil && !errors.Is(err, project.ErrNone) {
		return nil, err
	}
	// Whatever the project's own gate is, the bundle goes into the cache.
	layout, err := project.LayoutOf(project.FromHere(folder))
	if err != nil {
		return nil, err
	}
	i.project = project.Empty(layout)
	current, err := i.project.ReadLock()
	return current.Changes(i.lock), err
}

// run writes the lock last, so that an import that is cut short leaves the old one usable.
func (i *importer) run(ctx context.Context) (err error) {
	if err := project.SweepCache(i.project.Cache); err != nil {
		return err
	}
	i.staging, err = stage(i.project.Cache)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(i.staging))) }()
	transfer := i.announce("verifying", i.gate.Progress)
	err = i.unpack(i.staging, transfer)
	transfer.Done()
	if err != nil {
		return err
	}
	i.files.root, err = os.OpenRoot(i.project.Folder)
	if err != nil {
		return err
	}
	defer i.files.root.Close()
	for _, step := range []func(context.Context) error{i.planFiles, i.checkWhole, i.importAdvisories, i.importModules, i.importImages, i.importFiles} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return i.project.WriteLock(i.lock)
}

func (i *importer) planFiles(context.Context) error {
	data, err := os.ReadFile(filepath.Join(i.project.Cache, placedFile))
	if err != nil || json.Unmarshal(data, &i.files.placed) != nil {
		i.files.placed = nil
	}
	i.files.wanted = i.Files
	return i.files.plan()
}

func (i *importer) includes(id digest.Digest) bool {
	_, listed := i.Contents[id]
	return listed
}

// checkWhole makes sure that what the bundle leaves out is here.
func (i *importer) checkWhole(context.Context) error {
	for id, size := range i.ImageBlobs {
		if !i.includes(id) && !i.gate.Embedded.Blobs.Has(v1.Descriptor{Digest: id, Size: size}) {
			return i.partial(fmt.Errorf("it leaves out %s, which this project doesn't have", id))
		}
	}
	for name, pin := range i.lock.Modules {
		if pin.Digest == "" || i.includes(i.Modules[pin.Digest]) {
			continue
		}
		if _, err := i.project.ModuleStore().Open(pin.Digest); err != nil {
			return i.partial(fmt.Errorf("it leaves out the module %s, which this project doesn't have", name))
		}
	}
	for _, name := range i.files.Written {
		if id := i.Files[name].Digest; id != "" && !i.includes(id) {
			return i.partial(fmt.Errorf("it leaves out %s, which this project doesn't have", name))
		}
	}
	return nil
}

func (i *importer) partial(cause error) error {
	err := fault.Invalid.Errorf("nothing was imported from %s: %w", i.path, cause)
	if i.Since == "" {
		return err
	}
	return fault.WithHint(err, fmt.Sprintf("first import the bundle that it was made since, %s, or export one without --since", i.Since))
}

func (i *importer) importAdvisories(ctx context.Context) error {
	err := i.gate.Advisories.Adopt(ctx, i.Advisories, i.staging)
	if errors.Is(err, advisory.ErrPartial) {
		return i.partial(err)
	}
	return err
}

func (i *importer) importModules(context.Context) error {
	for name, pin := range i.lock.Modules {
		packed := i.Modules[pin.Digest]
		if !i.includes(packed) {
			continue
		}
		err := i.staging.Use(packed, func(content io.Reader) error {
			id, err := i.project.ModuleStore().Add(content)
			if err == nil && id != pin.Digest {
				return fault.Invalid.Errorf("it is locked as %s, and the bundle has %s", pin.Digest, id)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("module %s: %w", name, err)
		}
	}
	return nil
}

func (i *importer) importImages(ctx context.Context) error {
	for id := range i.ImageBlobs {
		if i.includes(id) {
			if err := i.gate.Embedded.Blobs.Adopt(i.staging, id); err != nil {
				return err
			}
		}
	}
	for _, carried := range i.Images {
		if err := i.gate.Import(ctx, carried); err != nil {
			return err
		}
	}
	return nil
}

func (i *importer) importFiles(context.Context) error {
	if err := i.files.apply(i.staging); err != nil {
		return err
	}
	data, err := json.Marshal(i.Files)
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(filepath.Join(i.project.Cache, placedFile), data, 0o600)
}
