package dockerapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/node/engine"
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

// LoadImage gives the engine an image from the node's own blobs, so it needs no registry. It first tries without
// the layers that the engine has from an earlier version. Docker's containerd store refuses that, and then gets all.
func (e *Client) LoadImage(ctx context.Context, tag string, wanted oci.Runnable, blobs blob.Folder) error {
	held := saved.Held{Layers: e.heldLayers(ctx, tag, wanted), AsEmptyFiles: e.name == engine.Podman}
	if held.Layers > 0 && e.loadWithout(ctx, held, tag, wanted, blobs) == nil {
		return nil
	}
	return e.loadWithout(ctx, saved.Held{}, tag, wanted, blobs)
}

// heldLayers returns how many of an image's lowest layers the engine has under other tags of its repository.
func (e *Client) heldLayers(ctx context.Context, tag string, wanted oci.Runnable) (most int) {
	repository, _, _ := strings.Cut(tag, ":")
	layers := texts(wanted.Config.RootFS.DiffIDs)
	// What can't be listed or read is sent again.
	listed, _ := e.api.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("reference", repository)})
	for _, summary := range listed.Items {
		found, _ := e.api.ImageInspect(ctx, summary.ID)
		shared := 0
		for shared < min(len(layers), len(found.RootFS.Layers)) && layers[shared] == found.RootFS.Layers[shared] {
			shared++
		}
		most = max(most, shared)
	}
	return most
}

func (e *Client) loadWithout(ctx context.Context, held saved.Held, tag string, wanted oci.Runnable, blobs blob.Folder) error {
	archive, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := saved.Write(writer, tag, wanted, blobs, held)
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
