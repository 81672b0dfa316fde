package upstream

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
)

// savedImage is an entry of the manifest.json that `docker save` writes.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

var layerTypes = map[layer.Compression]string{
	layer.Plain: v1.MediaTypeImageLayer,
	layer.Gzip:  v1.MediaTypeImageLayerGzip,
	layer.Zstd:  v1.MediaTypeImageLayerZstd,
}

// openArchive uses the OCI layout that newer archives hold, if it is whole. Older ones
// have no manifest, so one is made from their listing, always with the same bytes.
func (p *Pool) openArchive(name string) (*local, error) {
	archive, err := p.openTar(name)
	if err != nil {
		return nil, err
	}
	layout, layoutErr := openLayout(archive.open)
	if layoutErr == nil && layout.complete() {
		return layout, nil
	}
	var listing []savedImage
	if err := readListing(archive.open, "manifest.json", &listing); err != nil {
		if layoutErr == nil {
			return layout, nil // copying says what it lacks
		}
		return nil, fmt.Errorf("not an archive from `docker save`: %w", err)
	}
	s := &saved{archive, map[digest.Digest]*io.SectionReader{}}
	result := &local{open: s.open}
	for _, entry := range listing {
		manifest, err := s.manifest(entry)
		if err != nil {
			return nil, err
		}
		result.images = append(result.images, named{manifest, entry.RepoTags})
	}
	return result, nil
}

type saved struct {
	archive *tarFile
	blobs   map[digest.Digest]*io.SectionReader
}

func (s *saved) open(id digest.Digest) (io.ReadCloser, error) {
	section, present := s.blobs[id]
	if !present {
		return nil, fmt.Errorf("%s: %w", id, fs.ErrNotExist)
	}
	return io.NopCloser(io.NewSectionReader(section, 0, section.Size())), nil
}

func (s *saved) add(mediaType string, data []byte) v1.Descriptor {
	id := digest.FromBytes(data)
	s.blobs[id] = io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	return v1.Descriptor{MediaType: mediaType, Digest: id, Size: int64(len(data))}
}

func (s *saved) manifest(entry savedImage) (digest.Digest, error) {
	section, err := s.archive.section(entry.Config)
	if err != nil {
		return "", err
	}
	configData, err := io.ReadAll(io.LimitReader(section, oci.MaxConfigBytes))
	if err != nil {
		return "", err
	}
	var config v1.Image
	if err := json.Unmarshal(configData, &config); err != nil {
		return "", fmt.Errorf("%s: %w", entry.Config, err)
	}
	if len(config.RootFS.DiffIDs) != len(entry.Layers) {
		return "", fmt.Errorf("%s names %d layers, but the archive lists %d", entry.Config, len(config.RootFS.DiffIDs), len(entry.Layers))
	}
	manifest := v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest,
		Config: s.add(v1.MediaTypeImageConfig, configData), Layers: make([]v1.Descriptor, len(entry.Layers)),
	}
	for i, name := range entry.Layers {
		manifest.Layers[i], err = s.layer(name, config.RootFS.DiffIDs[i])
		if err != nil {
			return "", err
		}
	}
	data, err := json.Marshal(manifest)
	return s.add(v1.MediaTypeImageManifest, data).Digest, err
}

// layer describes a member. A plain one has its diff id as its digest, which spares
// reading it now; it is verified when copied.
func (s *saved) layer(name string, diffID digest.Digest) (v1.Descriptor, error) {
	section, err := s.archive.section(name)
	if err != nil {
		return v1.Descriptor{}, err
	}
	start := make([]byte, 4)
	n, _ := section.ReadAt(start, 0) // a member this short is simply not compressed
	compression := layer.Sniff(start[:n])
	current := v1.Descriptor{MediaType: layerTypes[compression], Digest: diffID, Size: section.Size()}
	if compression != layer.Plain {
		current.Digest, err = digest.FromReader(section)
	}
	s.blobs[current.Digest] = section
	return current, err
}
