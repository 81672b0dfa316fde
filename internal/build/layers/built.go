package layers

import (
	"cmp"
	"io"
	"strconv"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
)

// baseLayersAnnotation marks an image that was built from a Dockerfile, and says how many of its layers are its base's.
const baseLayersAnnotation = "dev.outfit.base-layers"

// Built is one platform of an image that a builder has made from a Dockerfile.
type Built struct {
	// Config is as the builder wrote it.
	Config   []byte
	Platform v1.Platform
	Layers   []v1.Descriptor
	// Base is empty for scratch.
	Base       Source
	BaseLayers int
}

// Write stores the configuration and the manifest, and describes that.
func (b Built) Write(sink Sink) (v1.Descriptor, error) {
	config, err := sink(v1.MediaTypeImageConfig, func(w io.Writer) error {
		_, err := w.Write(b.Config)
		return err
	})
	if err != nil {
		return v1.Descriptor{}, err
	}
	manifest := v1.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		MediaType:   v1.MediaTypeImageManifest,
		Config:      config,
		Layers:      []v1.Descriptor{},
		Annotations: map[string]string{baseLayersAnnotation: strconv.Itoa(b.BaseLayers)},
	}
	if b.Base.From != "" {
		manifest.Annotations[v1.AnnotationBaseImageName] = b.Base.From
		manifest.Annotations[v1.AnnotationBaseImageDigest] = b.Base.Digest.String()
	}
	for _, layer := range b.Layers {
		layer.MediaType = cmp.Or(ociLayerTypes[layer.MediaType], layer.MediaType)
		manifest.Layers = append(manifest.Layers, layer)
	}
	described, err := writeJSON(sink, v1.MediaTypeImageManifest, manifest)
	described.Platform = &b.Platform
	return described, err
}

// builtSources returns those of a built image's layers, or nil for any other image.
func builtSources(manifest oci.Manifest) []Source {
	inherited, err := strconv.Atoi(manifest.Annotations[baseLayersAnnotation])
	if err != nil {
		return nil
	}
	base := Source{
		Kind:   FromBase,
		From:   manifest.Annotations[v1.AnnotationBaseImageName],
		Digest: digest.Digest(manifest.Annotations[v1.AnnotationBaseImageDigest]),
	}
	sources := make([]Source, len(manifest.Layers))
	for n := range sources {
		sources[n] = Source{Kind: FromDockerfile}
		if n < inherited {
			sources[n] = base
		}
	}
	return sources
}
