package gate

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
)

// Subject is a single image that a user asks about: one of the project's, or any reference.
type Subject struct {
	written string
	// declared is nil for a reference.
	declared *project.Image
	pins     pin.Pins
	source   oci.Source
}

// FindSubject prefers the project's image of that name, which it locks, to a reference that is spelled the same.
func FindSubject(ctx context.Context, pinner pin.Pinner, written string) (Subject, error) {
	name, isStated := strings.CutPrefix(written, string(oci.Project)+":")
	hasName := func(i project.Image) bool { return i.Name == name || oci.RepositoryOf(i.Name) == name }
	if isStated || slices.ContainsFunc(pinner.Project.Images(), hasName) {
		declared, err := pinner.Project.ImageNamed(name)
		if err != nil {
			return Subject{}, err
		}
		pins, err := pinner.Lock(ctx, []project.Image{declared})
		return Subject{written: written, declared: &declared, pins: pins}, err
	}
	source, err := oci.ParseSource(written)
	if err != nil {
		return Subject{}, fault.Invalid.Errorf("%w", err)
	}
	if source.IsOnDisk() {
		source.Location = project.FromHere(source.Location)
	}
	return Subject{written: written, source: source}, nil
}

// pinSubject leaves it to the caller to choose the platforms.
func (g *Gate) pinSubject(ctx context.Context, s Subject) (build.Image, error) {
	if s.declared != nil {
		builder := g.Builder(s.pins.Pins)
		defer builder.Close()
		return builder.Build(ctx, *s.declared)
	}
	image := build.Image{Pinned: mirror.NewPinned(s.written, s.source.Digest)}
	image.Source = &s.source
	image.Unlisted = true
	err := g.Prepare()
	if err == nil && image.Digest == "" {
		image.Digest, err = g.Session().Copier.Upstreams.Resolve(ctx, s.source)
	}
	return image, err
}

// Scan gives a verdict on one image. It promotes nothing, and copies nothing unless the scanner is the
// registry itself. Any platforms that are named are judged in place of the usual ones.
func (g *Gate) Scan(ctx context.Context, s Subject, nodes NodePlatforms, named []oci.Platform) (Result, error) {
	session := g.Session()
	pinned, err := g.pinSubject(ctx, s)
	var used []oci.Platform
	if s.declared != nil {
		used = nodes.byOrigin(g.config.Images)[pinned.Origin]
	}
	pinned.Pinned = g.withPlatforms(session, pinned.Pinned, used)
	if len(named) > 0 {
		pinned.Selection = named
	}
	c := session.plan(ctx, pinned, err)
	counted, done := session.Copier.Announce(ctx, "reading", imagesOf(c), session.Copier.NeedsIndex)
	if g.config.Settings.Scanner == spec.Zot && s.declared != nil {
		c = c.store(counted)
	}
	subject := c.listPackages(counted)
	done()
	for _, wanted := range named {
		if subject.err == nil && oci.BestFit(oci.PlatformsOf(subject.image.Platforms), wanted) < 0 {
			subject.err = subject.image.NoPlatform(wanted)
		}
	}
	result := g.judge(ctx, subject, g.policy)
	g.forgetFailures(result)
	return result, ctx.Err()
}

// Contents are the packages of one platform of an image.
type Contents struct {
	// Digest is that of the platform's own manifest.
	Digest    digest.Digest
	Platform  oci.Platform
	Inventory scan.Inventory
}

// Contents lists the packages of one platform of an image, and fetches no other. With none
// wanted, it takes this machine's architecture, or else the only one that the image has.
func (g *Gate) Contents(ctx context.Context, s Subject, wanted *oci.Platform) (Contents, error) {
	platform := oci.Linux(runtime.GOARCH)
	if wanted != nil {
		platform = *wanted
	}
	pinned, err := g.pinSubject(ctx, s)
	c := g.describe(ctx, pinned, err, platform)
	offered := slices.Concat(oci.PlatformsOf(c.image.Platforms), c.image.Skipped)
	if wanted == nil && len(offered) == 1 && offered[0] != platform {
		platform = offered[0]
		c = g.describe(ctx, pinned, c.err, platform)
	}
	if c.err != nil {
		return Contents{}, fmt.Errorf("image %s: %w", s.written, c.err)
	}
	chosen, err := oci.Choose(c.image.Platforms, platform)
	if err != nil {
		return Contents{}, fault.WithHint(fault.Invalid.Errorf("image %s: %w", s.written, c.image.NoPlatform(platform)), "name one with --platform")
	}
	counted, done := c.session.Copier.Announce(ctx, "reading", imagesOf(c), c.session.Copier.NeedsIndex)
	defer done()
	listed, err := c.listPlatform(counted, chosen)
	if err != nil {
		return Contents{}, fmt.Errorf("image %s: %w", s.written, err)
	}
	return Contents{Digest: chosen.Descriptor.Digest, Platform: chosen.Platform, Inventory: listed.inventory}, nil
}

// describe finds one platform of an image, unless err says why it has no pin.
func (g *Gate) describe(ctx context.Context, pinned build.Image, err error, platform oci.Platform) candidate {
	pinned.Selection = oci.Selection{platform}
	c := g.Session().plan(ctx, pinned, err)
	if c.err == nil {
		c.image, c.err = c.session.Copier.Describe(ctx, c.image)
	}
	return c
}
