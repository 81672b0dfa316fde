package pin

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

// demand is what a command needs of the built images. Any other keeps its pin, even if its source has changed.
type demand struct {
	// all has each built whose source has changed.
	all bool
	// names has, by origin, those under which the command will read an image. It is also built if the store lacks it.
	names map[string][]string
}

func (d demand) covers(i project.Image) bool { return d.all || len(d.names[i.Origin]) > 0 }

// errNotBuilt is for a command that builds nothing.
var errNotBuilt = errors.New("it hasn't been built yet; run `outfit lock`")

// pinBuilt takes the images in turn, since a builder has work for all cores. It stops at the first that is needed and fails.
func (p *pass) pinBuilt(ctx context.Context, images []project.Image, needed demand) error {
	for _, i := range images {
		earlier, had := p.current.Images[i.Name]
		pinned, err := p.builtPin(ctx, i, earlier, needed)
		switch {
		case err == nil:
			p.pins.Lock.Images[i.Name] = pinned
		case needed.covers(i):
			return fmt.Errorf("image %s: %w", i.Name, err)
		default:
			p.pins.Unresolved[i.Name] = err
			if had {
				p.pins.Lock.Images[i.Name] = earlier
			}
		}
	}
	return nil
}

// builtPin returns one with no digest for an image that must be built while the lock may not change.
func (p *pass) builtPin(ctx context.Context, i project.Image, earlier lockfile.Image, needed demand) (lockfile.Image, error) {
	if !needed.covers(i) && !p.Locked {
		if earlier.Build == nil {
			return earlier, errNotBuilt
		}
		return earlier, nil
	}
	source, err := build.ReadSource(ctx, p.Project, i)
	if errors.Is(err, build.ErrNoDockerfile) && p.Brought(i, earlier.Digest) {
		return earlier, nil
	} else if err != nil {
		return earlier, err
	}
	platforms := p.platformsFor(i, earlier)
	pinned, err := p.describe(ctx, i, source, platforms.kept)
	if err != nil {
		return earlier, err
	}
	if earlier.Build != nil && earlier.Build.Hash == pinned.Build.Hash {
		return p.keepBuilt(ctx, i, source, earlier, needed)
	}
	if !slices.Equal(platforms.kept, platforms.needed) {
		pinned, err = p.describe(ctx, i, source, platforms.needed)
	}
	if err == nil && !p.Locked {
		pinned.Digest, err = p.BuildSource(ctx, source, platforms.needed, pinned.Inputs)
	}
	return pinned, err
}

// describe pins a source's inputs, and returns its entry in the lock but for the digest.
func (p *pass) describe(ctx context.Context, i project.Image, source *build.Source, platforms []oci.Platform) (lockfile.Image, error) {
	inputs, err := source.Inputs(platforms)
	if err != nil {
		return lockfile.Image{}, err
	}
	pinned, err := inputPinner{pass: p}.pinEach(ctx, i, inputs)
	described := &lockfile.Build{Hash: source.Hash(platforms, pinned)}
	for _, platform := range platforms {
		described.Platforms = append(described.Platforms, platform.String())
	}
	return lockfile.Image{Build: described, Inputs: pinned}, err
}

// keepBuilt is for a source that is as the lock has it. The image may still be in another's store alone.
func (p *pass) keepBuilt(ctx context.Context, i project.Image, source *build.Source, locked lockfile.Image, needed demand) (lockfile.Image, error) {
	if len(needed.names[i.Origin]) == 0 {
		return locked, nil
	}
	if held, err := p.Holds(ctx, needed.names[i.Origin], locked.Digest); held || err != nil {
		return locked, err
	}
	p.Copier.Progress.Note(fmt.Sprintf("image %s: this store lacks the locked build, so the same source is built again", i.Name))
	id, err := p.BuildSource(ctx, source, locked.BuiltFor(), locked.Inputs)
	if err == nil && p.Locked && id != locked.Digest {
		err = notReproduced(locked.Digest, id)
	}
	locked.Digest = id
	return locked, err
}

func notReproduced(locked, built digest.Digest) error {
	return fault.WithHint(fault.Differs.Errorf("%s has %.19s, which this store lacks, and building it again gave %.19s", project.LockFile, locked, built),
		"share built images through gate.registry or a bundle, or leave out --locked to deploy this build")
}

// buildPlatforms are those of a built image. An unchanged one is kept for more platforms than are needed.
type buildPlatforms struct{ needed, kept []oci.Platform }

func (p *pass) platformsFor(i project.Image, earlier lockfile.Image) buildPlatforms {
	if len(i.Platforms) > 0 {
		return buildPlatforms{needed: sorted(i.Platforms), kept: sorted(i.Platforms)}
	}
	locked := earlier.BuiltFor()
	used := p.NodePlatforms(i)
	needed := slices.DeleteFunc(slices.Clone(used), func(platform oci.Platform) bool { return platform.Architecture == "" })
	if len(needed) < len(used) || len(used) == 0 { // a node that hasn't been seen here may be what the lock has
		needed = append(needed, locked...)
	}
	if len(needed) == 0 {
		needed = []oci.Platform{oci.Linux(runtime.GOARCH)}
	}
	needed = sorted(needed)
	if slices.ContainsFunc(needed, func(platform oci.Platform) bool { return oci.BestFit(locked, platform) < 0 }) {
		return buildPlatforms{needed: needed, kept: needed}
	}
	return buildPlatforms{needed: needed, kept: locked}
}

func sorted(platforms []oci.Platform) []oci.Platform {
	return slices.Compact(slices.SortedFunc(slices.Values(platforms), oci.Platform.Compare))
}
