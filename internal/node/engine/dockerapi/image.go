package dockerapi

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/layer"
)

// HasImage reports whether the engine has exactly the wanted layers under the tag.
func (e *Client) HasImage(ctx context.Context, tag string, wanted oci.Runnable) (bool, error) {
	found, err := e.api.ImageInspect(ctx, tag)
	if err != nil {
		return false, unlessNotFound(err)
	}
	return slices.Equal(found.RootFS.Layers, texts(wanted.Config.RootFS.DiffIDs)), nil
}

// LoadImage gives the engine an image from the node's own blobs, so it needs no registry.
func (e *Client) LoadImage(ctx context.Context, tag string, wanted oci.Runnable, blobs blob.Folder) error {
	archive, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := writeArchive(writer, tag, wanted, blobs)
		writer.CloseWithError(err)
		written <- err
	}()
	err := e.load(ctx, archive)
	_ = archive.Close() // ends the writer if the engine stopped reading
	if writeErr := <-written; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	if err != nil {
		return fmt.Errorf("%s can't load the image: %w", e.name, err)
	}
	if loaded, err := e.HasImage(ctx, tag, wanted); err != nil || !loaded {
		return errors.Join(fmt.Errorf("%s loaded the image, but doesn't show it as %s", e.name, tag), err)
	}
	return nil
}

func (e *Client) load(ctx context.Context, archive io.Reader) error {
	response, err := e.api.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return err
	}
	defer response.Close()
	// A failure arrives as a message in a successful response.
	for messages := json.NewDecoder(response); messages.More(); {
		var message struct {
			Error  string `json:"error"`
			Detail struct {
				Message string `json:"message"`
			} `json:"errorDetail"`
		}
		if err := messages.Decode(&message); err != nil {
			return err
		}
		if failure := cmp.Or(message.Detail.Message, message.Error); failure != "" {
			return errors.New(failure)
		}
	}
	return nil
}

// writeArchive writes the form of `docker save`, which every version of both engines loads.
func writeArchive(w io.Writer, tag string, wanted oci.Runnable, blobs blob.Folder) error {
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
	for _, layer := range wanted.Manifest.Layers {
		name := layer.Digest.Encoded() + ".tar"
		if !slices.Contains(entry.Layers, name) {
			if err := addBlob(archive, name, layer, blobs); err != nil {
				return err
			}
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

// RemoveImage removes a tag, and the image if that was its last.
func (e *Client) RemoveImage(ctx context.Context, tag string) error {
	_, err := e.api.ImageRemove(ctx, tag, client.ImageRemoveOptions{PruneChildren: true})
	return unlessNotFound(err)
}

func unlessNotFound(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
