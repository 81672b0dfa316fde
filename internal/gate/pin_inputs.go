package gate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// pinner pins composed images' inputs, once the other images have been.
type pinner struct {
	*Gate
	current lockfile.Lock
	pins    *Pins
	refresh map[string]bool
	// shared has the current pins of each matrix, by its name and then the input. So a new combination moves nothing.
	shared map[[2]string]digest.Digest
}

func (g *Gate) pinInputs(ctx context.Context, composed []project.Image, current lockfile.Lock, refresh map[string]bool, pins *Pins) {
	p := pinner{g, current, pins, refresh, map[[2]string]digest.Digest{}}
	for _, name := range slices.Sorted(maps.Keys(current.Images)) {
		for input, id := range current.Images[name].Inputs {
			p.shared[[2]string{oci.RepositoryOf(name), input}] = id
		}
	}
	pinned, errs := parallel.Try(composed, parallelImages, func(i project.Image) (map[string]digest.Digest, error) { return p.pinAll(ctx, i) })
	for n, inputs := range pinned {
		name := composed[n].Name
		if errs[n] != nil {
			pins.Unresolved[name], inputs = errs[n], current.Images[name].Inputs
			// A mistyped version must not cost the pins of the one that it replaces.
			for other, pin := range current.Images {
				if _, has := pins.Lock.Images[other]; !has && oci.RepositoryOf(other) == oci.RepositoryOf(name) {
					pins.Lock.Images[other] = pin
				}
			}
		}
		if len(inputs) > 0 {
			pins.Lock.Images[name] = lockfile.Image{Inputs: inputs}
		}
	}
}

func (p pinner) pinAll(ctx context.Context, i project.Image) (map[string]digest.Digest, error) {
	inputs, err := p.inputsOf(ctx, i)
	if err != nil {
		return nil, err
	}
	inputs = slices.DeleteFunc(inputs, func(in spec.Input) bool { return !isPinned(in) })
	ids, errs := parallel.Try(inputs, parallelInputs, func(in spec.Input) (digest.Digest, error) { return p.pin(ctx, i, in) })
	pinned := map[string]digest.Digest{}
	for n, in := range inputs {
		if errs[n] != nil {
			return nil, at(in, errs[n])
		}
		pinned[in.String()] = ids[n]
	}
	return pinned, nil
}

func isPinned(in spec.Input) bool { return in.File == "" && in.Image.Transport != oci.Project }

// inputsOf reads the base's manifests only if an input depends on which platforms that has.
func (p pinner) inputsOf(ctx context.Context, i project.Image) (inputs []spec.Input, _ error) {
	on := func(platform oci.Platform) []spec.Input {
		return i.Recipe(i.Variant, platform, new(yamldoc.Faults)).Inputs() // composing reports those
	}
	if slices.EqualFunc(on(oci.Linux("amd64")), on(oci.Linux("arm64")), func(a, b spec.Input) bool { return !isPinned(a) || a == b }) {
		return i.Inputs(i.Variant), nil
	}
	unpinned := false
	platforms, err := p.platformsOf(i, func(based project.Image, base spec.Input) *part {
		source, id, err := p.pinBase(ctx, &based, base)
		if unpinned = err == nil && id == ""; err != nil || unpinned {
			return &part{err: err}
		}
		return p.foreignPart(ctx, based.Folder, source, id)
	})
	if unpinned { // which is already a difference that --locked refuses
		return i.Inputs(i.Variant), nil
	}
	for _, platform := range platforms {
		inputs = append(inputs, on(platform)...)
	}
	return inputs, err
}

// pinBase makes based the image whose folder the source starts from.
func (p pinner) pinBase(ctx context.Context, based *project.Image, base spec.Input) (source oci.Source, id digest.Digest, err error) {
	if isPinned(base) {
		id, err = p.pin(ctx, *based, base)
		return base.Image, id, err
	}
	if *based, err = p.project.ImageAt(base.Image, base.At); err != nil {
		return source, "", err
	}
	return *based.From, p.pins.Lock.Images[based.Origin].Digest, p.pins.Unresolved[based.Origin]
}

// pin returns "" for an input that is new while the lock may not change.
func (p pinner) pin(ctx context.Context, i project.Image, in spec.Input) (digest.Digest, error) {
	kept := cmp.Or(p.current.Images[i.Origin].Inputs[in.String()], p.shared[[2]string{oci.RepositoryOf(i.Origin), in.String()}])
	switch stale := p.refresh[i.Origin] || in.Image.IsOnDisk() && moduleMoved(i, p.current, p.pins.Lock); {
	case statedPin(in) != "":
		return statedPin(in), nil
	case !stale && (kept != "" || p.Locked):
		return kept, nil
	case in.URL != "":
		return p.download(ctx, in.URL)
	default:
		return p.resolve(ctx, locate(i.Folder, in.Image))
	}
}
