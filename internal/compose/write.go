package compose

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/spec"
)

// Sink stores what fill writes, and describes it.
type Sink func(mediaType string, fill func(io.Writer) error) (v1.Descriptor, error)

// Write makes one platform's image, with every time set to created, and returns its manifest.
func Write(sink Sink, layers []Layer, config spec.ImageConfig, platform image.Platform, created time.Time) (v1.Descriptor, error) {
	created = created.UTC()
	manifest := v1.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest}
	described := v1.Image{Created: &created, Platform: platform.OCI(), Config: runConfig(config), RootFS: v1.RootFS{Type: "layers"}}
	for _, layer := range layers {
		diffID := digest.Canonical.Digester()
		stored, err := sink(v1.MediaTypeImageLayerGzip, func(w io.Writer) error {
			packed := gzip.NewWriter(w)
			return errors.Join(layer.writeTar(io.MultiWriter(packed, diffID.Hash()), created), packed.Close())
		})
		if err != nil {
			return v1.Descriptor{}, err
		}
		manifest.Layers = append(manifest.Layers, stored)
		described.RootFS.DiffIDs = append(described.RootFS.DiffIDs, diffID.Digest())
		described.History = append(described.History, v1.History{Created: &created, CreatedBy: "outfit: " + layer.Purpose})
	}
	var err error
	if manifest.Config, err = writeJSON(sink, v1.MediaTypeImageConfig, described); err != nil {
		return v1.Descriptor{}, err
	}
	written, err := writeJSON(sink, v1.MediaTypeImageManifest, manifest)
	written.Platform = &described.Platform
	return written, err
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

func writeJSON[T v1.Image | v1.Manifest | v1.Index](sink Sink, mediaType string, value T) (v1.Descriptor, error) {
	return sink(mediaType, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

func runConfig(config spec.ImageConfig) v1.ImageConfig {
	out := v1.ImageConfig{
		Entrypoint: config.Entrypoint, Cmd: config.Cmd, User: config.User, WorkingDir: string(config.Workdir),
		Env: decl.Environ(config.Env), Labels: config.Labels, ExposedPorts: map[string]struct{}{},
	}
	for _, port := range config.Ports {
		out.ExposedPorts[string(port)] = struct{}{}
	}
	return out
}

func (l Layer) writeTar(w io.Writer, modified time.Time) error {
	archive := tar.NewWriter(w)
	for _, m := range l.members {
		m.header.ModTime, m.header.Format = modified, tar.FormatPAX
		if err := archive.WriteHeader(&m.header); err != nil {
			return err
		}
		if err := m.writeContent(archive); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (m member) writeContent(w io.Writer) error {
	if m.files == nil {
		return nil
	}
	file, err := m.files.Open(m.name)
	if err != nil {
		return err
	}
	defer file.Close()
	written, err := io.Copy(w, file)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && written != m.header.Size {
		return fmt.Errorf("%s changed while it was being read", m.name)
	}
	return err
}
