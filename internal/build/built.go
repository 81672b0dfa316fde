package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/build/buildtool"
	"github.com/outfit/outfit/internal/build/dockerfile"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/project"
)

// The repositories in the builder's own storage. No registry is ever asked for one, since the builder has the image.
const (
	baseRepository   = "localhost/outfit-base"
	resultRepository = "localhost/outfit-build"
)

// dockerfileBuild is one run of the user's builder, for all of an image's platforms.
type dockerfileBuild struct {
	Tools
	*Source
	pinned  map[string]digest.Digest
	tool    *buildtool.Tool
	secrets buildSecrets
}

// pinnedBase is one platform of an image that a Dockerfile reads. All of it is in the embedded store.
type pinnedBase struct {
	oci.Runnable
	reference string
	pin       digest.Digest
}

// BuildSource builds an image with the user's builder, puts it in the embedded store's folder, and returns its digest.
// Outfit fetches the inputs itself, at their pinned digests, and the builder pulls nothing.
func (t Tools) BuildSource(ctx context.Context, s *Source, platforms []oci.Platform, pinned map[string]digest.Digest) (digest.Digest, error) {
	b := dockerfileBuild{Tools: t, Source: s, pinned: pinned}
	var err error
	if b.tool, err = buildtool.Find(ctx); err != nil {
		return "", err
	}
	if b.secrets, err = readBuildSecrets(s.image); err != nil {
		return "", err
	}
	t.Copier.Progress.Note(fmt.Sprintf("building %s for %s with %s", s.image.Origin, oci.JoinPlatforms(platforms), b.tool.Name))
	if len(s.envFiles) > 0 {
		t.Copier.Progress.Note(fmt.Sprintf("building %s: left out %s; to keep one, add !%s to %s",
			s.image.Origin, text.Some(s.envFiles), s.envFiles[0], filepath.Base(s.context.IgnoreFile())))
	}
	workspace, err := b.enterWorkspace(ctx)
	if err != nil {
		return "", err
	}
	defer workspace.Close()
	if err := s.files.CopyTo(ctx, b.copiedContext(), filepath.Join(s.workspace, "context.sums")); err != nil {
		return "", fmt.Errorf("copying its context: %w", err)
	}
	var manifests []v1.Descriptor
	for _, platform := range platforms {
		manifest, err := b.buildPlatform(ctx, platform)
		if err != nil {
			return "", err
		}
		manifests = append(manifests, manifest)
	}
	root, err := layers.Join(t.Copier.Local.Blobs.Create, manifests)
	return root.Digest, err
}

func (b dockerfileBuild) copiedContext() string { return filepath.Join(b.workspace, "context") }

// enterWorkspace keeps other commands out of it until the result is closed.
func (b dockerfileBuild) enterWorkspace(ctx context.Context) (io.Closer, error) {
	if err := b.Prepare(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(b.workspace, 0o700); err != nil {
		return nil, err
	}
	waiting := func() { b.Copier.Progress.Note("waiting for another Outfit to finish building " + b.context.Folder) }
	return atomicfile.Await(ctx, atomicfile.TryLock, filepath.Join(b.workspace, "lock"), waiting)
}

func (b dockerfileBuild) buildPlatform(ctx context.Context, platform oci.Platform) (_ v1.Descriptor, err error) {
	scratch := filepath.Join(b.workspace, "scratch")
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil { // a killed run leaves one
		return v1.Descriptor{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	plan, err := b.plan(platform, b.tool.Native)
	if err != nil {
		return v1.Descriptor{}, err
	}
	bases := map[dockerfile.Image]pinnedBase{}
	tags := map[dockerfile.Image]string{}
	for _, image := range plan.Images() {
		if image.IsFrontend && !b.tool.RunsFrontends() {
			continue
		}
		bases[image], tags[image], err = b.supply(ctx, image, scratch)
		if err == nil {
			err = plan.CheckTriggers(image, b.triggersOf(bases[image]))
		}
		if err != nil {
			return v1.Descriptor{}, fmt.Errorf("the base %s: %w", image.Source, err)
		}
	}
	job, err := b.jobFor(plan, platform, tags)
	if err != nil {
		return v1.Descriptor{}, err
	}
	output := newBuildOutput(b.secrets, b.Copier.Progress.Steps("building "+b.image.Origin, 1))
	if err := output.finish(b.tool.Build(ctx, job, scratch, output)); err != nil {
		return v1.Descriptor{}, err
	}
	base, _ := plan.Base()
	return b.collect(ctx, job, bases[base], scratch)
}

// supply gives the builder an image that the Dockerfile reads, and returns the tag that it has there.
func (b dockerfileBuild) supply(ctx context.Context, image dockerfile.Image, scratch string) (base pinnedBase, tag string, _ error) {
	base.reference = image.Source.String()
	base.pin = b.pinned[base.reference]
	if base.pin == "" {
		return base, "", fmt.Errorf("it isn't pinned, since its name depends on the builder's platform, and %s isn't this machine's", b.tool.Native)
	}
	selection := oci.Selection{image.Platform, oci.Linux(image.Platform.Architecture)}
	opened, err := b.OpenUpstream(ctx, "", image.Source, base.pin, selection)
	if err != nil {
		return base, "", err
	}
	if base.Runnable, err = oci.ChoosePart(opened.Platforms, image.Platform); err != nil {
		return base, "", opened.NoPlatform(image.Platform)
	}
	lacks := func(_ mirror.Image, layer v1.Descriptor) bool {
		return slices.Contains(oci.Digests(base.Manifest.Layers), layer.Digest)
	}
	counted, done := b.Copier.Announce(ctx, "copying", []mirror.Image{opened}, lacks)
	err = b.Copier.Fetch(counted, opened, base.Manifest.Blobs()...)
	done()
	tag = baseRepository + ":" + base.Descriptor.Digest.Encoded()
	if err != nil || b.tool.Has(ctx, tag) {
		return base, tag, err
	}
	return base, tag, b.tool.Load(ctx, tag, base.Runnable, b.Copier.Local.Blobs, scratch)
}

// triggersOf returns a base's ONBUILD instructions, which are Docker's extension of its configuration.
func (b dockerfileBuild) triggersOf(base pinnedBase) []string {
	var image struct{ Config struct{ OnBuild []string } }
	config, _ := b.Copier.Local.Blobs.Read(base.Manifest.Config.Digest, oci.MaxConfigBytes) // it has just been fetched
	_ = json.Unmarshal(config, &image)                                                      // a builder runs none in another form
	return image.Config.OnBuild
}

func (b dockerfileBuild) jobFor(plan *dockerfile.Plan, platform oci.Platform, tags map[dockerfile.Image]string) (buildtool.Job, error) {
	var stamp func(string) string
	if b.tool.MissesMounts() {
		stamp = func(path string) string { return b.files.MountDigest(path).Encoded() }
	}
	rewritten, err := plan.Rewrite(tags, stamp)
	// The last result keeps its tag, so that pruning the builder's storage spares the layers that the next build reuses.
	tag := digest.FromString(fmt.Sprintln(b.workspace, b.image.Origin, platform)).Encoded()[:16]
	return buildtool.Job{
		Dockerfile: rewritten,
		Context:    b.copiedContext(),
		Platform:   platform,
		Target:     string(b.image.Build.Target),
		Args:       b.args(),
		Secrets:    b.secrets.sources,
		Tag:        resultRepository + ":" + tag,
	}, invalid(err)
}

// Holds reports whether a built image can be had without building it: from this machine, or from the
// gate's registry under each of some names.
func (t Tools) Holds(ctx context.Context, names []string, id digest.Digest) (bool, error) {
	local := t.Copier.Local
	nodes, err := local.FetchedNodes(id)
	isLost := func(b v1.Descriptor) bool { return !local.Blobs.Has(b) }
	blobs := oci.Graph{Image: nodes}.Blobs()
	if err == nil && len(blobs) > 0 && !slices.ContainsFunc(blobs, isLost) {
		return true, nil
	}
	if t.Copier.Target == local {
		return false, nil
	}
	for _, name := range names {
		if found, err := t.Copier.Find(ctx, mirror.NewPinned(name, id)); found.Area == "" || err != nil {
			return false, err
		}
	}
	return true, nil
}

// definitionOf stands for a built image's recipe in a bundle.
func definitionOf(i project.Image) digest.Digest { return digest.FromString(i.Source.Flat()) }

// Brought reports whether a bundle has brought a built image for its definition as that is now.
func (t Tools) Brought(i project.Image, id digest.Digest) bool {
	return id != "" && t.Copier.Memo.Get(composedKey(i.Origin, definitionOf(i))) == id.String()
}
