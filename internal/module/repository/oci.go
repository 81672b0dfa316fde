package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/project/spec"
)

const (
	defaultMediaType = "application/vnd.outfit.module.v1.tar+gzip"
	kclMediaType     = "application/vnd.kcl.package.v1+tar"
	// summaryAnnotation is on the manifest, and holds a spec.Summary.
	summaryAnnotation = "dev.outfit.module.summary"
)

// OCI is a registry's namespace.
type OCI struct {
	config    spec.OCISource
	pool      func() (*registry.Pool, error)
	artifacts parallel.Once[artifactKey, artifact]
}

type artifactKey struct {
	name    spec.Name
	version version.Version
}

// artifact is what a module's manifest says.
type artifact struct {
	layer   v1.Descriptor
	summary string
}

// NewOCI returns a repository that is both a Remote and a Destination.
func NewOCI(config spec.OCISource, options Options) *OCI {
	return &OCI{
		config: config,
		pool: sync.OnceValues(func() (_ *registry.Pool, err error) {
			host := string(config.Registry)
			settings := options.Hosts[host]
			settings.PlainHTTP = settings.PlainHTTP || !config.TLSEnabled
			settings.SkipVerify = config.InsecureSkipVerify
			if settings.SkipVerify {
				options.Progress.Warn(fmt.Sprintf("insecure_skip_verify: the certificate of %s isn't verified, so anyone on the way could supply modules",
					host))
			}
			settings.Token, err = options.token(config.AuthTokenPath)
			hosts := map[string]registry.Settings{}
			maps.Copy(hosts, options.Hosts) // for the authorities of those that it leads to
			hosts[host] = settings
			return registry.NewPool(registry.Options{Settings: hosts, Say: options.Progress.Note}), err
		}),
	}
}

func (o *OCI) location(name spec.Name) string {
	return fmt.Sprintf("%s/%s/%s", o.config.Registry, o.config.Namespace, name)
}

func (o *OCI) open(ctx context.Context, name spec.Name) (*registry.Repository, error) {
	pool, err := o.pool()
	if err != nil {
		return nil, err
	}
	return pool.Open(ctx, o.location(name))
}

// Releases reads the tags, in which _ stands for +.
func (o *OCI) Releases(ctx context.Context, name spec.Name) ([]Release, error) {
	repository, err := o.open(ctx, name)
	if err != nil {
		return nil, err
	}
	tags, err := repository.Tags(ctx)
	if err == nil && len(tags) == 0 {
		err = ErrUnknown
	}
	return releasesOf(tags, "_"), err
}

// Summary reads the manifest.
func (o *OCI) Summary(ctx context.Context, name spec.Name, release Release) (spec.Summary, bool, error) {
	found, err := o.artifact(ctx, name, release)
	summary, valid := readSummary([]byte(found.summary), name, release.Version)
	return summary, valid, err
}

// Fetch reads the layer.
func (o *OCI) Fetch(ctx context.Context, name spec.Name, release Release) (io.ReadCloser, error) {
	found, err := o.artifact(ctx, name, release)
	if err != nil {
		return nil, err
	}
	repository, _ := o.open(ctx, name) // it was opened just above
	return openLayer(ctx, repository, found.layer)
}

func openLayer(ctx context.Context, from *registry.Repository, layer v1.Descriptor) (io.ReadCloser, error) {
	body, err := from.Blob(ctx, layer)
	if err != nil {
		return nil, err
	}
	return readCloser{blob.Verify(body, layer.Digest, layer.Size), body.Close}, nil
}

func (o *OCI) artifact(ctx context.Context, name spec.Name, release Release) (artifact, error) {
	return o.artifacts.Get(artifactKey{name, release.Version}, func() (artifact, error) {
		repository, err := o.open(ctx, name)
		if err != nil {
			return artifact{}, err
		}
		return o.find(ctx, repository, release)
	})
}

// find returns errGone if no spelling of the version is a tag.
func (o *OCI) find(ctx context.Context, in *registry.Repository, release Release) (artifact, error) {
	for _, tag := range release.tagSpellings("_") {
		if data, err := in.ReadManifest(ctx, tag); err == nil {
			return o.read(ctx, in, data, 0)
		} else if !errors.Is(err, oci.ErrNotFound) {
			return artifact{}, err
		}
	}
	return artifact{}, errGone
}

func (o *OCI) read(ctx context.Context, in *registry.Repository, data []byte, nesting int) (artifact, error) {
	manifest, err := oci.ParseManifest(data)
	switch {
	case err != nil:
		return artifact{}, notAModule("%w", err)
	case !manifest.IsIndex():
		layer, err := o.layerOf(manifest)
		return artifact{layer, manifest.Annotations[summaryAnnotation]}, err
	case nesting == oci.MaxIndexNesting:
		return artifact{}, notAModule("its indexes nest deeper than the limit of %d", oci.MaxIndexNesting)
	}
	chosen, err := o.forPlatform(manifest.Manifests)
	if err == nil {
		data, err = in.ReadManifest(ctx, chosen.Digest.String())
	}
	if err != nil {
		return artifact{}, err
	}
	return o.read(ctx, in, data, nesting+1)
}

// forPlatform never uses this machine's platform, or one lock would mean different content on different machines.
func (o *OCI) forPlatform(manifests []v1.Descriptor) (v1.Descriptor, error) {
	if len(manifests) == 1 && (manifests[0].Platform == nil || o.config.Platform == nil) {
		return manifests[0], nil
	}
	wanted := oci.Linux("amd64")
	if o.config.Platform != nil {
		wanted = *o.config.Platform
	}
	var offered []oci.Runnable
	for _, m := range manifests {
		if p := m.Platform; p != nil {
			offered = append(offered, oci.Runnable{
				Descriptor: m,
				Platform:   oci.Platform{OS: p.OS, Architecture: p.Architecture, Variant: p.Variant},
			})
		}
	}
	chosen, err := oci.Choose(offered, wanted)
	if err != nil {
		err = notAModule("%w; choose one with `platform`", err)
	}
	return chosen.Descriptor, err
}

// layerOf takes the layer of a module's type, or the only layer of an artifact of that type.
func (o *OCI) layerOf(manifest oci.Manifest) (v1.Descriptor, error) {
	var found []string
	for _, wanted := range []string{o.mediaType(), defaultMediaType, kclMediaType} {
		layers := slices.DeleteFunc(slices.Clone(manifest.Layers), func(layer v1.Descriptor) bool {
			return layer.MediaType != wanted && manifest.ArtifactType != wanted && manifest.Config.MediaType != wanted
		})
		if len(layers) > 1 {
			layers = slices.DeleteFunc(layers, func(layer v1.Descriptor) bool { return layer.MediaType != wanted })
		}
		if len(layers) == 1 {
			return layers[0], nil
		}
	}
	for _, layer := range manifest.Layers {
		found = append(found, layer.MediaType)
	}
	return v1.Descriptor{}, notAModule("it should have one layer of type %s, and has [%s]; another type can be named with `media_type`",
		o.mediaType(), text.Some(found))
}

func (o *OCI) mediaType() string { return cmp.Or(string(o.config.MediaType), defaultMediaType) }

// Names reads the registry's catalogue.
func (o *OCI) Names(ctx context.Context) ([]spec.Name, error) {
	sibling, err := o.open(ctx, "any")
	if err != nil {
		return nil, err
	}
	paths, err := sibling.Catalogue(ctx)
	if errors.Is(err, registry.ErrNoCatalogue) {
		return nil, ErrUnlisted
	}
	var inside []string
	for _, path := range paths {
		if name, found := strings.CutPrefix(path, string(o.config.Namespace)+"/"); found {
			inside = append(inside, name)
		}
	}
	return validNames(inside), err
}
