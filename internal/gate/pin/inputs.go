package pin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// errBaseUnpinned stops the search for a base's platforms while the lock may not change.
var errBaseUnpinned = errors.New("its base isn't pinned")

// matrixInput is an input of any combination of a matrix.
type matrixInput struct{ matrix, input string }

// inputPinner pins the inputs of composed images, once the other images have been.
type inputPinner struct {
	*pass
	// shared has the current pins of each matrix, so that a new combination moves nothing.
	shared map[matrixInput]digest.Digest
}

func (p *pass) pinComposed(ctx context.Context, images []project.Image) {
	pinner := inputPinner{pass: p, shared: map[matrixInput]digest.Digest{}}
	for _, name := range slices.Sorted(maps.Keys(p.current.Images)) {
		for input, id := range p.current.Images[name].Inputs {
			pinner.shared[matrixInput{oci.RepositoryOf(name), input}] = id
		}
	}
	pinned, errs := parallel.Try(images, parallelImages, func(i project.Image) (map[string]digest.Digest, error) {
		return pinner.pinAll(ctx, i)
	})
	for n, inputs := range pinned {
		name := images[n].Name
		if errs[n] != nil {
			p.pins.Unresolved[name] = errs[n]
			inputs = p.current.Images[name].Inputs
			p.keepMatrix(oci.RepositoryOf(name))
		}
		if len(inputs) > 0 {
			p.pins.Lock.Images[name] = lockfile.Image{Inputs: inputs}
		}
	}
}

// keepMatrix keeps all of a matrix's pins, so that a mistyped version doesn't cost those of the one that it replaces.
func (p *pass) keepMatrix(matrix string) {
	for name, earlier := range p.current.Images {
		_, has := p.pins.Lock.Images[name]
		if !has && oci.RepositoryOf(name) == matrix {
			p.pins.Lock.Images[name] = earlier
		}
	}
}

func (p inputPinner) pinAll(ctx context.Context, i project.Image) (map[string]digest.Digest, error) {
	inputs, err := p.inputsOf(ctx, i)
	if err != nil {
		return nil, err
	}
	return p.pinEach(ctx, i, inputs)
}

func (p inputPinner) pinEach(ctx context.Context, i project.Image, inputs []spec.Input) (map[string]digest.Digest, error) {
	inputs = slices.DeleteFunc(inputs, func(in spec.Input) bool { return !needsPin(in) })
	ids, errs := parallel.Try(inputs, parallelInputs, func(in spec.Input) (digest.Digest, error) { return p.pin(ctx, i, in) })
	pinned := map[string]digest.Digest{}
	for n, in := range inputs {
		if errs[n] != nil {
			return nil, build.InputError(in, errs[n])
		}
		pinned[in.String()] = ids[n]
	}
	return pinned, nil
}

func needsPin(in spec.Input) bool { return in.File == "" && in.Image.Transport != oci.Project }

// inputsOf reads the base's manifests only if an input depends on which platforms that has.
func (p inputPinner) inputsOf(ctx context.Context, i project.Image) ([]spec.Input, error) {
	on := func(platform oci.Platform) []spec.Input {
		return i.Recipe(i.Variant, platform, new(yamldoc.Faults)).Inputs() // composing reports those
	}
	samePin := func(a, b spec.Input) bool { return !needsPin(a) || a == b }
	if slices.EqualFunc(on(oci.Linux("amd64")), on(oci.Linux("arm64")), samePin) {
		return i.Inputs(i.Variant), nil
	}
	platforms, err := build.PlatformsOf(p.Project, i, func(based project.Image, base spec.Input) ([]oci.Runnable, error) {
		return p.openBase(ctx, based, base)
	})
	if errors.Is(err, errBaseUnpinned) { // which is already a difference that --locked refuses
		return i.Inputs(i.Variant), nil
	}
	var inputs []spec.Input
	for _, platform := range platforms {
		inputs = append(inputs, on(platform)...)
	}
	return inputs, err
}

func (p inputPinner) openBase(ctx context.Context, based project.Image, base spec.Input) ([]oci.Runnable, error) {
	if base.Image.Transport == oci.Project {
		if own, _ := p.Project.ImageAt(base.Image, base.At); own.Build != nil { // pinBase reports its faults
			return p.builtPlatforms(own)
		}
	}
	source, id, err := p.pinBase(ctx, based, base)
	if err != nil {
		return nil, err
	}
	if id == "" {
		return nil, errBaseUnpinned
	}
	opened, err := p.OpenUpstream(ctx, based.Folder, source, id, nil)
	return opened.Platforms, err
}

// builtPlatforms goes by the lock, and so returns nothing of each but its platform.
func (p inputPinner) builtPlatforms(built project.Image) (platforms []oci.Runnable, _ error) {
	for _, platform := range p.pins.Lock.Images[built.Origin].BuiltFor() {
		platforms = append(platforms, oci.Runnable{Platform: platform})
	}
	return platforms, p.pins.Unresolved[built.Origin]
}

// pinBase returns the upstream and digest of a base that isn't composed.
func (p inputPinner) pinBase(ctx context.Context, based project.Image, base spec.Input) (oci.Source, digest.Digest, error) {
	if needsPin(base) {
		id, err := p.pin(ctx, based, base)
		return base.Image, id, err
	}
	own, err := p.Project.ImageAt(base.Image, base.At)
	if err != nil {
		return oci.Source{}, "", err
	}
	return build.SourceOf(own), p.pins.Lock.Images[own.Origin].Digest, p.pins.Unresolved[own.Origin]
}

// pin returns "" for an input that is new while the lock may not change.
func (p inputPinner) pin(ctx context.Context, i project.Image, in spec.Input) (digest.Digest, error) {
	kept := cmp.Or(p.current.Images[i.Origin].Inputs[in.String()], p.shared[matrixInput{oci.RepositoryOf(i.Origin), in.String()}])
	switch {
	case build.StatedPin(in) != "":
		return build.StatedPin(in), nil
	case !p.isStale(i, in.Image) && (kept != "" || p.Locked):
		return p.keepUnlessRebuilt(ctx, build.Locate(i.Folder, in.Image), kept)
	case in.URL != "":
		return p.downloads.Get(ctx, in.URL)
	default:
		return p.resolve(ctx, build.Locate(i.Folder, in.Image))
	}
}
