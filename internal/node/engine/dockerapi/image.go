package dockerapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/saved"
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
		err := saved.Write(writer, tag, wanted, blobs)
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
