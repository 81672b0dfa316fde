package repository

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
)

const artifactType = "application/vnd.outfit.module.v1"

// Publish pushes an artifact with one layer. A registry can't set a tag only if it is
// free, so the tag is looked at last thing before that, and read back after.
func (o *OCI) Publish(ctx context.Context, p Package) (existing digest.Digest, err error) {
	pool, err := o.pool()
	if err != nil {
		return "", err
	}
	to, err := pool.OpenOwn(ctx, o.location(p.Summary.Name))
	if err != nil {
		return "", err
	}
	release := Release{Version: p.Summary.Version}
	existing, err = o.published(ctx, to, release)
	if !errors.Is(err, errGone) {
		return existing, err
	}
	manifest, err := o.upload(ctx, to, p)
	if err != nil {
		return "", err
	}
	existing, err = o.published(ctx, to, release)
	if !errors.Is(err, errGone) {
		return existing, err
	}
	parsed, _ := oci.ParseManifest(manifest) // it was made just above
	node := oci.Node{Descriptor: content.NewDescriptorFromBytes(v1.MediaTypeImageManifest, manifest), Manifest: parsed}
	tag := release.tagSpellings("_")[0]
	if err := to.PutManifest(ctx, node, manifest, tag); err != nil {
		return "", err
	}
	if stored, err := to.Resolve(ctx, tag); err != nil || stored == node.Descriptor.Digest {
		return "", err
	}
	return o.published(ctx, to, release)
}

// published returns the digest of a version's content, or errGone.
func (o *OCI) published(ctx context.Context, in *registry.Repository, release Release) (digest.Digest, error) {
	found, err := o.find(ctx, in, release)
	if err != nil {
		return "", err
	}
	return contentOf(openLayer(ctx, in, found.layer))
}

// upload stores the blobs, and returns their manifest.
func (o *OCI) upload(ctx context.Context, to *registry.Repository, p Package) ([]byte, error) {
	packed := p.Archive
	title := fmt.Sprintf("%s-%s.tar.gz", p.Summary.Name, p.Summary.Version)
	if strings.HasSuffix(o.mediaType(), "tar") {
		plain, err := gzip.NewReader(bytes.NewReader(packed))
		if err == nil {
			packed, err = io.ReadAll(plain)
		}
		title = strings.TrimSuffix(title, ".gz")
		if err != nil {
			return nil, err
		}
	}
	layer := content.NewDescriptorFromBytes(o.mediaType(), packed)
	config := v1.DescriptorEmptyJSON
	layer.Annotations = map[string]string{v1.AnnotationTitle: title}
	upload := func(descriptor v1.Descriptor, data []byte) error {
		return to.Upload(ctx, descriptor, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
	}
	if err := upload(layer, packed); err != nil {
		return nil, err
	}
	if err := upload(config, config.Data); err != nil {
		return nil, err
	}
	summary, err := json.Marshal(p.Summary)
	if err != nil {
		return nil, err
	}
	return json.Marshal(v1.Manifest{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    v1.MediaTypeImageManifest,
		ArtifactType: artifactType,
		Config:       config,
		Layers:       []v1.Descriptor{layer},
		Annotations:  map[string]string{summaryAnnotation: string(summary)},
	})
}
