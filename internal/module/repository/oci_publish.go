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
	if existing, err = o.published(ctx, to, release); !errors.Is(err, errGone) {
		return existing, err
	}
	manifest, err := o.upload(ctx, to, p)
	if err != nil {
		return "", err
	}
	if existing, err = o.published(ctx, to, release); !errors.Is(err, errGone) {
		return existing, err
	}
	parsed, _ := oci.ParseManifest(manifest) // it was made just above
	node, tag := oci.Node{Descriptor: content.NewDescriptorFromBytes(v1.MediaTypeImageManifest, manifest), Manifest: parsed}, release.spellings("_")[0]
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
	packed, title := p.Archive, fmt.Sprintf("%s-%s.tar.gz", p.Summary.Name, p.Summary.Version)
	if strings.HasSuffix(o.mediaType(), "tar") {
		plain, err := gzip.NewReader(bytes.NewReader(packed))
		if err == nil {
			packed, err = io.ReadAll(plain)
		}
		if title = strings.TrimSuffix(title, ".gz"); err != nil {
			return nil, err
		}
	}
	layer, config := content.NewDescriptorFromBytes(o.mediaType(), packed), v1.DescriptorEmptyJSON
	layer.Annotations = map[string]string{v1.AnnotationTitle: title}
	for described, data := range map[*v1.Descriptor][]byte{&layer: packed, &config: config.Data} {
		if err := to.Upload(ctx, *described, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }); err != nil {
			return nil, err
		}
	}
	summary, err := json.Marshal(p.Summary)
	if err != nil {
		return nil, err
	}
	return json.Marshal(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest, ArtifactType: artifactType,
		Config: config, Layers: []v1.Descriptor{layer}, Annotations: map[string]string{summaryAnnotation: string(summary)},
	})
}
