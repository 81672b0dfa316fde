package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Limits on what an upstream may send.
const (
	MaxManifestBytes = 4 << 20
	MaxConfigBytes   = 16 << 20
	MaxIndexNesting  = 8
)

// Docker's media types, which are kept as they come.
const (
	DockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	DockerIndex    = "application/vnd.docker.distribution.manifest.list.v2+json"
	DockerConfig   = "application/vnd.docker.container.image.v1+json"
)

// Manifest is an image manifest or an index, in OCI's or Docker's form.
type Manifest struct {
	SchemaVersion int               `json:"schemaVersion"`
	ArtifactType  string            `json:"artifactType"`
	Subject       *v1.Descriptor    `json:"subject"`
	Annotations   map[string]string `json:"annotations"`
	MediaType     string            `json:"mediaType"`
	Config        v1.Descriptor     `json:"config"`
	Layers        []v1.Descriptor   `json:"layers"`
	Manifests     []v1.Descriptor   `json:"manifests"`
}

// ParseManifest reads a manifest or index and settles its media type. It refuses
// one that could be read as either, since two readers could then see two images.
func ParseManifest(data []byte) (Manifest, error) {
	var m Manifest
	if len(data) > MaxManifestBytes {
		return m, errors.New("the manifest is larger than the limit of 4 MiB")
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("the manifest is not valid: %w", err)
	}
	if m.SchemaVersion != 2 {
		return m, fmt.Errorf("the manifest has schema version %d; only 2 is supported", m.SchemaVersion)
	}
	hasImage := m.Config.Digest != "" || len(m.Layers) > 0
	if m.MediaType == "" {
		m.MediaType = v1.MediaTypeImageIndex
		if hasImage {
			m.MediaType = v1.MediaTypeImageManifest
		}
	}
	switch {
	case !m.IsIndex() && m.MediaType != v1.MediaTypeImageManifest && m.MediaType != DockerManifest:
		return m, fmt.Errorf("the manifest's type %q is not supported", m.MediaType)
	case m.IsIndex() && hasImage, !m.IsIndex() && len(m.Manifests) > 0:
		return m, errors.New("the manifest is both an image and an index")
	}
	named := slices.Concat(m.Blobs(), m.Manifests)
	if m.Subject != nil {
		named = append(named, *m.Subject)
	}
	for _, child := range named {
		if err := child.Digest.Validate(); err != nil || child.Size < 0 {
			return m, fmt.Errorf("the manifest names %q with size %d, which is not a valid descriptor", child.Digest, child.Size)
		}
	}
	return m, nil
}

// IsIndex reports whether m lists other manifests.
func (m Manifest) IsIndex() bool {
	return m.MediaType == v1.MediaTypeImageIndex || m.MediaType == DockerIndex
}

// Blobs returns an image's configuration and layers.
func (m Manifest) Blobs() []v1.Descriptor {
	if m.IsIndex() {
		return nil
	}
	return append([]v1.Descriptor{m.Config}, m.Layers...)
}

// IsRunnable tells an image from an attestation or other artifact by its media types,
// never by the platform that it claims. Only runnable images are sent to nodes.
func (m Manifest) IsRunnable() bool {
	isImage := m.Config.MediaType == v1.MediaTypeImageConfig || m.Config.MediaType == DockerConfig
	return !m.IsIndex() && isImage && len(m.Layers) == 0 || slices.ContainsFunc(m.Layers, func(layer v1.Descriptor) bool {
		return strings.Contains(layer.MediaType, "tar") || isImage && !strings.HasSuffix(layer.MediaType, "json")
	})
}

// HasRootFS reports whether a configuration, whatever its media type, could be an image's.
func HasRootFS(config []byte) bool {
	var parsed struct{ RootFS json.RawMessage }
	// Not Unmarshal: an engine might not mind what follows.
	return json.NewDecoder(bytes.NewReader(config)).Decode(&parsed) == nil && parsed.RootFS != nil
}

// Runnable is one platform of an image.
type Runnable struct {
	// Descriptor describes the platform's manifest.
	Descriptor  v1.Descriptor
	Manifest    Manifest
	Config      v1.Image
	Platform    Platform
	Healthcheck Healthcheck
}

// Configure fills in Config, Platform and Healthcheck from the configuration that the manifest names.
func (r *Runnable) Configure(config []byte) error {
	if err := json.Unmarshal(config, &r.Config); err != nil {
		return fmt.Errorf("the configuration %s is not valid: %w", r.Manifest.Config.Digest, err)
	}
	r.Platform = PlatformOf(r.Config.Platform)
	r.Healthcheck = HealthcheckOf(config)
	return nil
}

// Blobs returns all that a node needs to hold for r.
func (r Runnable) Blobs() []v1.Descriptor { return append(r.Manifest.Blobs(), r.Descriptor) }

// Read returns the verified content of a manifest or configuration of at most limit bytes.
type Read func(id digest.Digest, limit int64) ([]byte, error)
