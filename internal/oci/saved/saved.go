// Package saved writes an image as `docker save` does, to hand it to an engine or a builder without a registry.
package saved

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/layer"
)

// Held is how many of an image's lowest layers the reader has already, and so won't open.
type Held struct {
	Layers int
	// AsEmptyFiles is for Podman, which wants a file for each all the same.
	AsEmptyFiles bool
}

// Write writes the form of `docker save`, which every version of both engines loads.
func Write(w io.Writer, tag string, wanted oci.Runnable, blobs blob.Folder, held Held) error {
	type listed struct {
		Config   string
		RepoTags []string
		Layers   []string
	}
	entry := listed{Config: wanted.Manifest.Config.Digest.Encoded() + ".json", RepoTags: []string{tag}, Layers: []string{}}
	archive := tar.NewWriter(w)
	if err := addBlob(archive, entry.Config, wanted.Manifest.Config, blobs); err != nil {
		return err
	}
	needed := oci.Digests(wanted.Manifest.Layers[min(held.Layers, len(wanted.Manifest.Layers)):])
	for _, layer := range wanted.Manifest.Layers {
		name := layer.Digest.Encoded() + ".tar"
		var err error
		switch {
		case slices.Contains(entry.Layers, name):
		case slices.Contains(needed, layer.Digest): // which a held one is too, if it is repeated higher up
			err = addBlob(archive, name, layer, blobs)
		case held.AsEmptyFiles:
			err = addMember(archive, name, 0, bytes.NewReader(nil))
		}
		if err != nil {
			return err
		}
		entry.Layers = append(entry.Layers, name)
	}
	listing, err := json.Marshal([]listed{entry})
	if err != nil {
		return err
	}
	if err := addMember(archive, "manifest.json", int64(len(listing)), bytes.NewReader(listing)); err != nil {
		return err
	}
	return archive.Close()
}

func addBlob(archive *tar.Writer, name string, described v1.Descriptor, blobs blob.Folder) error {
	return blobs.Use(described.Digest, func(stored io.Reader) error {
		content := bufio.NewReader(stored)
		if start, _ := content.Peek(4); layer.Sniff(start) != layer.Zstd { // a read error comes again
			return addMember(archive, name, described.Size, content)
		}
		// Docker before 23 can't read zstd.
		plain, size, err := unpack(content, blobs)
		if err != nil {
			return err
		}
		defer plain.Close()
		return addMember(archive, name, size, io.NewSectionReader(plain, 0, size))
	})
}

func unpack(packed io.Reader, blobs blob.Folder) (*os.File, int64, error) {
	content, err := layer.Decompress(packed)
	if err != nil {
		return nil, 0, err
	}
	defer content.Close()
	plain, err := blobs.Scratch()
	if err != nil {
		return nil, 0, err
	}
	size, err := io.Copy(plain, content)
	if err != nil {
		return nil, 0, errors.Join(err, plain.Close())
	}
	return plain, size, nil
}

func addMember(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}
