// Package imagetest builds images and advisories for tests, without Outfit's own code.
package imagetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Check panics on an error, which here can only be a mistake in a test.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must is Check for a call that also returns a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Tar makes a layer. Each entry is "path=content", "path/" for a folder, "path->target"
// for a symbolic link or "path=>target" for a hard link. Content that starts with #! is
// executable.
func Tar(entries ...string) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		header := &tar.Header{Name: name, Mode: 0o644, Typeflag: tar.TypeReg}
		if link, target, isLink := strings.Cut(name, "->"); isLink {
			header.Name = link
			header.Linkname = target
			header.Typeflag = tar.TypeSymlink
		} else if target, isHard := strings.CutPrefix(content, ">"); isHard {
			header.Linkname = target
			header.Typeflag = tar.TypeLink
			content = ""
		} else if strings.HasSuffix(name, "/") {
			header.Typeflag = tar.TypeDir
			header.Mode = 0o755
		} else if strings.HasPrefix(content, "#!") || strings.HasPrefix(content, "\x7fELF") {
			header.Mode = 0o755
		}
		header.Size = int64(len(content))
		Check(archive.WriteHeader(header))
		Must(archive.Write([]byte(content)))
	}
	Check(archive.Close())
	return out.Bytes()
}

// Debian returns the entries of a Debian 12 with packages given as "name version".
func Debian(packages ...string) []string {
	status := ""
	for _, p := range packages {
		name, version, _ := strings.Cut(p, " ")
		status += fmt.Sprintf("Package: %s\nStatus: install ok installed\nVersion: %s\n\n", name, version)
	}
	return []string{"etc/os-release->../usr/lib/os-release", "usr/lib/os-release=ID=debian\nVERSION_ID=\"12\"\n", "var/lib/dpkg/status=" + status}
}

// Layer is a layer as it is stored, and the digest of its tar.
type Layer struct {
	MediaType string
	Content   []byte
	DiffID    digest.Digest
}

// Plain leaves a tar uncompressed.
func Plain(archive []byte) Layer {
	return Layer{v1.MediaTypeImageLayer, archive, digest.FromBytes(archive)}
}

// Gzip compresses a tar.
func Gzip(archive []byte) Layer {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	Must(packed.Write(archive))
	Check(packed.Close())
	return Layer{v1.MediaTypeImageLayerGzip, out.Bytes(), digest.FromBytes(archive)}
}

// Zstd compresses a tar.
func Zstd(archive []byte) Layer {
	return Layer{v1.MediaTypeImageLayerZstd, Must(zstd.NewWriter(nil)).EncodeAll(archive, nil), digest.FromBytes(archive)}
}

// Layout is a folder that is, or will be, an OCI layout.
type Layout string

// BlobPath returns where a blob is.
func (l Layout) BlobPath(id digest.Digest) string {
	return filepath.Join(string(l), "blobs", "sha256", id.Encoded())
}

// Blob stores content.
func (l Layout) Blob(mediaType string, content []byte) v1.Descriptor {
	described := v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
	WriteFile(l.BlobPath(described.Digest), content)
	return described
}

// Image stores an image for Linux on an architecture.
func (l Layout) Image(architecture string, config v1.ImageConfig, layers ...Layer) v1.Descriptor {
	return l.ImageFor(v1.Platform{OS: "linux", Architecture: architecture}, config, layers...)
}

// ImageFor stores an image for any platform.
func (l Layout) ImageFor(platform v1.Platform, config v1.ImageConfig, layers ...Layer) v1.Descriptor {
	described := v1.Image{Platform: platform, Config: config, RootFS: v1.RootFS{Type: "layers"}}
	var stored []v1.Descriptor
	for _, layer := range layers {
		stored = append(stored, l.Blob(layer.MediaType, layer.Content))
		described.RootFS.DiffIDs = append(described.RootFS.DiffIDs, layer.DiffID)
	}
	manifest := l.Manifest(l.Blob(v1.MediaTypeImageConfig, Must(json.Marshal(described))), stored...)
	manifest.Platform = &described.Platform
	return manifest
}

// Manifest stores a manifest, whether or not its descriptors are true.
func (l Layout) Manifest(config v1.Descriptor, layers ...v1.Descriptor) v1.Descriptor {
	return l.Blob(v1.MediaTypeImageManifest, Must(json.Marshal(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest, Config: config, Layers: layers,
	})))
}

func indexOf(manifests []v1.Descriptor) []byte {
	return Must(json.Marshal(v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex, Manifests: manifests}))
}

// Index stores an index.
func (l Layout) Index(manifests ...v1.Descriptor) v1.Descriptor {
	return l.Blob(v1.MediaTypeImageIndex, indexOf(manifests))
}

// Tag points a tag at a manifest.
func (l Layout) Tag(tag string, manifest v1.Descriptor) {
	var index v1.Index
	path := filepath.Join(string(l), v1.ImageIndexFile)
	if data, err := os.ReadFile(path); err == nil {
		Check(json.Unmarshal(data, &index))
	}
	manifest.Annotations = map[string]string{v1.AnnotationRefName: tag}
	others := slices.DeleteFunc(index.Manifests, func(m v1.Descriptor) bool { return m.Annotations[v1.AnnotationRefName] == tag })
	WriteFile(path, indexOf(append(others, manifest)))
	WriteFile(filepath.Join(string(l), v1.ImageLayoutFile), []byte(`{"imageLayoutVersion":"1.0.0"}`))
}

// Advisory returns a made-up OSV record, dated an hour ago, for all versions before fixed.
func Advisory(id, ecosystem, name, fixed, severity string) []byte {
	return fmt.Appendf(nil, `{"id": %q, "modified": %q, "summary": "made up for a test", "database_specific": {"severity": %q},
		"affected": [{"package": {"ecosystem": %q, "name": %q},
		"ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": %q}]}]}]}`,
		id, time.Now().Add(-time.Hour).UTC().Format(time.RFC3339), severity, ecosystem, name, fixed)
}

// WriteFile writes a file, and the folders above it.
func WriteFile(path string, content []byte) {
	Check(os.MkdirAll(filepath.Dir(path), 0o750))
	Check(os.WriteFile(path, content, 0o600))
}
