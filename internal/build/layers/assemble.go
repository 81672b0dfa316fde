package layers

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/spec"
)

var ociLayerTypes = map[string]string{
	"application/vnd.docker.image.rootfs.diff.tar":      v1.MediaTypeImageLayer,
	"application/vnd.docker.image.rootfs.diff.tar.gzip": v1.MediaTypeImageLayerGzip,
	"application/vnd.docker.image.rootfs.diff.tar.zstd": v1.MediaTypeImageLayerZstd,
}

// configuration is v1.Image with what Docker adds to it, which a base may have.
type configuration struct {
	Created *time.Time `json:"created"`
	v1.Platform
	Config  runConfig    `json:"config"`
	RootFS  v1.RootFS    `json:"rootfs"`
	History []v1.History `json:"history,omitempty"`
}

type runConfig struct {
	v1.ImageConfig
	Healthcheck json.RawMessage `json:",omitempty"`
	Shell       []string        `json:",omitempty"`
}

// Image is one platform's, as it is put together.
type Image struct {
	created  time.Time
	manifest v1.Manifest
	config   configuration
}

// NewImage starts from scratch, with every time set to created.
func NewImage(platform oci.Platform, created time.Time) *Image {
	return &Image{
		created:  created.UTC(),
		manifest: v1.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest},
		config:   configuration{Platform: platform.OCI(), RootFS: v1.RootFS{Type: "layers"}},
	}
}

// Inherit takes on a base's layers and configuration. It comes before any Add.
func (i *Image) Inherit(name string, pin digest.Digest, base oci.Manifest, config []byte) error {
	variant := i.config.Variant
	if err := json.Unmarshal(config, &i.config); err != nil {
		return fmt.Errorf("its configuration is not valid: %w", err)
	}
	if len(i.config.RootFS.DiffIDs) != len(base.Layers) {
		return fmt.Errorf("its configuration lists %d layers, and its manifest %d", len(i.config.RootFS.DiffIDs), len(base.Layers))
	}
	i.config.Variant = cmp.Or(variant, i.config.Variant)
	for _, layer := range base.Layers {
		layer.MediaType = cmp.Or(ociLayerTypes[layer.MediaType], layer.MediaType)
		i.manifest.Layers = append(i.manifest.Layers, layer)
	}
	// Engines refuse a history that has an entry for only some layers.
	if len(slices.DeleteFunc(slices.Clone(i.config.History), func(h v1.History) bool { return h.EmptyLayer })) != len(base.Layers) {
		i.config.History = slices.Repeat([]v1.History{{Created: &i.created, CreatedBy: "outfit: base"}}, len(base.Layers))
	}
	i.manifest.Annotations = map[string]string{v1.AnnotationBaseImageName: name, v1.AnnotationBaseImageDigest: pin.String()}
	return nil
}

// Add puts a layer on top.
func (i *Image) Add(layer Written, purpose string, annotations map[string]string) {
	layer.Descriptor.Annotations = annotations
	i.manifest.Layers = append(i.manifest.Layers, layer.Descriptor)
	i.config.RootFS.DiffIDs = append(i.config.RootFS.DiffIDs, layer.DiffID)
	i.config.History = append(i.config.History, v1.History{Created: &i.created, CreatedBy: "outfit: " + purpose})
}

// Write stores the configuration and the manifest, and describes that.
func (i *Image) Write(sink Sink, stated spec.ImageConfig) (manifest v1.Descriptor, err error) {
	i.config.Created = &i.created
	i.config.Config.override(stated)
	i.manifest.Config, err = writeJSON(sink, v1.MediaTypeImageConfig, i.config)
	if err != nil {
		return manifest, err
	}
	manifest, err = writeJSON(sink, v1.MediaTypeImageManifest, i.manifest)
	manifest.Platform = &i.config.Platform
	if manifest.Size > oci.MaxManifestBytes {
		err = fmt.Errorf("its manifest, with its list of copied packages, would be larger than the limit of %d MiB", oci.MaxManifestBytes>>20)
	}
	return manifest, err
}

// override does as a Dockerfile would: a new entrypoint drops the base's cmd, which was meant for another program.
func (c *runConfig) override(stated spec.ImageConfig) {
	if stated.Entrypoint != nil {
		c.Entrypoint = *stated.Entrypoint
		c.Cmd = nil
	}
	if stated.Cmd != nil {
		c.Cmd = *stated.Cmd
	}
	c.User = cmp.Or(stated.User, c.User)
	c.WorkingDir = cmp.Or(string(stated.Workdir), c.WorkingDir)
	c.Env = append(slices.DeleteFunc(c.Env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		_, overridden := stated.Env[resource.EnvName(name)]
		return overridden
	}), resource.Environ(stated.Env)...)
	labels := map[string]string{}
	ports := map[string]struct{}{}
	maps.Copy(labels, c.Labels)
	maps.Copy(labels, stated.Labels)
	maps.Copy(ports, c.ExposedPorts)
	for _, port := range stated.Ports {
		ports[string(port)] = struct{}{}
	}
	c.Labels = labels
	c.ExposedPorts = ports
}

// Join returns the only manifest, or else an index of them all.
func Join(sink Sink, manifests []v1.Descriptor) (v1.Descriptor, error) {
	if len(manifests) == 1 {
		return manifests[0], nil
	}
	return writeJSON(sink, v1.MediaTypeImageIndex, v1.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex, Manifests: manifests,
	})
}

// Attach stores a document as an OCI referrer of subject.
func Attach(sink Sink, subject v1.Descriptor, mediaType string, annotations map[string]string, fill func(io.Writer) error) (oci.Attachment, error) {
	attachment := oci.Attachment{Subject: subject.Digest}
	document, err := sink(mediaType, fill)
	if err != nil {
		return attachment, err
	}
	empty, err := sink(v1.MediaTypeEmptyJSON, func(w io.Writer) error {
		_, err := w.Write(v1.DescriptorEmptyJSON.Data)
		return err
	})
	if err != nil {
		return attachment, err
	}
	attachment.Manifest, err = writeJSON(sink, v1.MediaTypeImageManifest, v1.Manifest{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    v1.MediaTypeImageManifest,
		ArtifactType: mediaType,
		Annotations:  annotations,
		Config:       empty,
		Layers:       []v1.Descriptor{document},
		Subject:      &v1.Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size},
	})
	attachment.Manifest.ArtifactType = mediaType
	attachment.Manifest.Annotations = annotations
	return attachment, err
}

func writeJSON[T configuration | v1.Manifest | v1.Index](sink Sink, mediaType string, value T) (v1.Descriptor, error) {
	return sink(mediaType, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}
