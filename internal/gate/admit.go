package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
)

// LockAndMirror pins some of a project's images, saves the lock, and mirrors them.
func (g *Gate) LockAndMirror(ctx context.Context, p *project.Project, images []project.Image, nodes NodePlatforms) (pin.Pins, []Result, error) {
	pins, err := g.Pinner(p).Lock(ctx, images)
	if err != nil {
		return pins, nil, err
	}
	results, err := g.Mirror(ctx, pins, images, nodes)
	if err != nil {
		return pins, nil, err
	}
	return pins, results, nil
}

// Promote judges each image again, against the advisories and waivers as they stand
// now, and brings the accepted ones into the mirror. It updates results.
func (g *Gate) Promote(ctx context.Context, results []Result) error {
	g.Advisories.Recheck()
	copy(results, parallel.Map(results, parallelImages, func(r Result) Result { return g.admit(ctx, r.subject.listPackages(ctx)) }))
	g.forgetFailures(results...)
	return ctx.Err()
}

// admit judges an image, and promotes it if it is accepted. It is the gate's only way into the mirror.
func (g *Gate) admit(ctx context.Context, subject inventoried) Result {
	r := g.judge(ctx, subject, g.policy)
	if r.Accepted() {
		promoted, err := subject.session.Copier.Promote(ctx, subject.image)
		if err != nil {
			return r.failed(fmt.Errorf("it was accepted, but promoting it failed: %w", err))
		}
		r.subject.image = promoted
	}
	if r.subject.image.InMirror() {
		r.mirrored = &mirrored{gate: g, subject: r.subject, accepted: r.Accepted()}
	}
	return r
}

// Restore verifies that mirrored images are whole, and admits the incomplete ones again.
// It adds no platform to an image.
func (g *Gate) Restore(ctx context.Context, pins pin.Pins, images []project.Image) error {
	session := g.Session()
	builder := g.Builder(pins.Pins)
	defer builder.Close()
	return errors.Join(parallel.Map(images, parallelImages, func(declared project.Image) error {
		pinned, err := builder.Build(ctx, declared)
		pinned.Pinned = g.withMirroredPlatforms(session, pinned.Pinned)
		c := session.plan(ctx, pinned, err).verify(ctx)
		if c.err == nil && c.image.InMirror() {
			return nil
		}
		return Refusal([]Result{g.admit(ctx, c.store(ctx).listPackages(ctx))})
	})...)
}

// HasOtherPlatforms reports whether the embedded mirror has an image that a verdict for the nodes may not cover.
func (g *Gate) HasOtherPlatforms(ctx context.Context) (bool, error) {
	entries, err := g.multiPlatformEntries(ctx)
	return len(entries) > 0, err
}

// AdmitAllPlatforms judges every Linux platform of the locked images that the mirror has for several, or has
// in part. It admits the missing platforms of those that it accepts.
func (g *Gate) AdmitAllPlatforms(ctx context.Context) ([]Result, error) {
	lock, err := g.config.Images.ReadLock()
	if err != nil {
		return nil, err
	}
	entries, err := g.multiPlatformEntries(ctx)
	if err != nil {
		return nil, err
	}
	pins := pin.Pins{Pins: build.Pins{Lock: lock}}
	builder := g.Builder(pins.Pins)
	defer builder.Close()
	images := slices.DeleteFunc(g.config.Images.Images(), func(declared project.Image) bool {
		pinned, err := builder.Build(ctx, declared)
		return err != nil || !entries[store.Entry{Place: pinned.In(store.Mirror).Place, Digest: pinned.Digest}]
	})
	return g.Mirror(ctx, pins, images, nil)
}

// mirrored is an image that admit has found in the mirror, or put there.
type mirrored struct {
	gate     *Gate
	subject  candidate
	accepted bool

	mu       sync.Mutex
	verified bool
}

// open returns one of the image's blobs. One from a registry is downloaded and verified once, however many want it.
func (m *mirrored) open(ctx context.Context, b v1.Descriptor) (io.ReadCloser, error) {
	copier := m.subject.session.Copier
	if !copier.Local.Blobs.Has(b) {
		err := m.verify(ctx)
		if err == nil {
			err = copier.Fetch(ctx, m.subject.image, b)
		}
		if err != nil {
			return nil, fmt.Errorf("image %s: %w", m.subject.image.Name, err)
		}
	}
	return copier.Local.Blobs.Open(b.Digest)
}

// verify asks the mirror for all of the image, and admits an accepted one again if any of it is lost.
func (m *mirrored) verify(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.verified {
		return nil
	}
	subject := m.subject.verify(ctx)
	if subject.err != nil {
		return subject.err
	}
	if m.accepted && !subject.image.Complete {
		stored := subject.store(ctx).listPackages(ctx)
		if err := Refusal([]Result{m.gate.admit(ctx, stored)}); err != nil {
			return err
		}
	}
	m.verified = true
	return nil
}

// Admitted is one platform of an image in the mirror.
type Admitted struct {
	oci.Runnable
	image *mirrored
}

// Open returns one of the image's blobs.
func (a Admitted) Open(ctx context.Context, b v1.Descriptor) (io.ReadCloser, error) {
	return a.image.open(ctx, b)
}

// AdmittedFor returns an image for a node's platform, if results show that this platform was judged, and
// that the image was accepted and promoted. With exempt, it need only be in the mirror.
func AdmittedFor(results []Result, image resource.Image, wanted oci.Platform, exempt bool) (Admitted, error) {
	r, judged := resultOf(results, image)
	if !judged || r.mirrored == nil || !r.Accepted() && !exempt {
		return Admitted{}, fault.Refused.Errorf("image %s has not been admitted", image)
	}
	runnable, err := choose(r.subject.image, wanted)
	if err != nil {
		return Admitted{}, err
	}
	return Admitted{Runnable: runnable, image: r.mirrored}, nil
}

// Supports returns an error unless results show that an image can run on a platform, and was judged for it.
func Supports(results []Result, image resource.Image, wanted oci.Platform) error {
	r, judged := resultOf(results, image)
	switch {
	case !judged:
		return fault.Refused.Errorf("image %s has not been judged", image)
	case r.subject.err != nil:
		return Refusal([]Result{r})
	}
	_, err := choose(r.subject.image, wanted)
	return err
}

// ConfigFor returns how an image in results runs on a platform. It says nothing of the verdict.
func ConfigFor(results []Result, image resource.Image, wanted oci.Platform) (config v1.ImageConfig, known bool) {
	r, _ := resultOf(results, image)
	runnable, err := oci.Choose(r.subject.image.Platforms, wanted)
	return runnable.Config.Config, err == nil
}

func resultOf(results []Result, image resource.Image) (Result, bool) {
	at := slices.IndexFunc(results, func(r Result) bool { return r.Name == image.Name && r.Digest == image.Digest })
	if at < 0 {
		return Result{}, false
	}
	return results[at], true
}

// choose picks among the platforms that were judged.
func choose(image mirror.Image, wanted oci.Platform) (oci.Runnable, error) {
	chosen, err := oci.Choose(image.Platforms, wanted)
	switch {
	case err != nil && oci.BestFit(image.Skipped, wanted) >= 0:
		return chosen, fault.WithHint(fault.Refused.Errorf("image %s was judged for %s, and not for %s", image.Name, image.Selection, wanted),
			"if outfit.yaml has gate.platforms, add it there; otherwise run the command again")
	case err != nil:
		return chosen, fmt.Errorf("image %s: %w", image.Name, image.NoPlatform(wanted))
	case chosen.Manifest.HasForeignLayers():
		return chosen, fmt.Errorf("image %s is incomplete offline: its %s platform has foreign layers", image.Name, chosen.Platform)
	}
	return chosen, nil
}
