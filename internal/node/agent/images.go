package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

// imageTag is an image's name in the engine. No registry can be at that host, so a
// missing image is never pulled from somewhere else.
func (n *node) imageTag(id digest.Digest) string {
	return fmt.Sprintf("outfit.invalid/%s%s:%.16s", oci.RepositoryOf(n.record.Images[id].Name), n.rootSuffix(), id.Encoded())
}

// runnable returns the node's platform of an image.
func (n *node) runnable(id digest.Digest) (oci.Runnable, error) {
	kept := n.record.Images[id]
	if kept == nil {
		return oci.Runnable{}, errors.New("the node was not sent the image")
	}
	found, err := oci.Runnables(n.blobs.Read, kept.Manifest.Digest)
	if err != nil {
		return oci.Runnable{}, err
	}
	if len(found) != 1 {
		return oci.Runnable{}, fmt.Errorf("%s is not one runnable image", kept.Manifest.Digest)
	}
	return found[0], nil
}

// prepare does all that could fail for an image's sake, before anything is stopped.
func (w *work) prepare(ctx context.Context) error {
	change := journal.Change{Images: map[digest.Digest]*journal.Image{}}
	changing := w.changing()
	for _, used := range resource.Images(changing) {
		if manifest, sent := w.Manifests[used.Digest]; sent && w.record.Images[used.Digest] == nil {
			change.Images[used.Digest] = &journal.Image{Name: used.Name, Manifest: manifest}
		}
	}
	if slices.ContainsFunc(changing, resource.Resource.NeedsEngine) {
		engine, err := w.connectEngine(ctx)
		if err != nil {
			return err
		}
		change.Engine = engine.Name
	}
	if err := w.write(change); err != nil {
		return err
	}
	for _, r := range changing {
		if err := cmp.Or(w.checkBlob(r), w.prepareImage(ctx, r)); err != nil {
			return fmt.Errorf("%s %s: %w", r.Body.Type(), r.ID, err)
		}
	}
	err := w.checkExtractions()
	w.prepared = err == nil
	return err
}

// checkBlob reads a large file's content through, since it may have lain here for several releases.
func (w *work) checkBlob(r resource.Resource) error {
	if file, isFile := r.Body.(*resource.File); isFile && file.Blob != "" {
		if err := w.blobs.Check(file.Blob); err != nil {
			return fmt.Errorf("the node's copy of its content: %w", err)
		}
	}
	return nil
}

func (w *work) prepareImage(ctx context.Context, r resource.Resource) error {
	used, uses := r.Image()
	if !uses {
		return nil
	}
	runnable, err := w.runnable(used.Digest)
	if err != nil {
		return fmt.Errorf("image %s: %w", used.Name, err)
	}
	if body, isExtract := r.Body.(*resource.Extract); isExtract {
		w.extractions[r.Key()], err = w.planExtraction(ctx, body, runnable)
		return err
	}
	tag := w.imageTag(used.Digest)
	if loaded, err := w.engine.HasImage(ctx, tag, runnable); err != nil || loaded {
		return err
	}
	if shelved := *w.record.Images[used.Digest]; shelved.Shelved {
		shelved.Shelved = false
		if err := w.write(journal.Change{Images: map[digest.Digest]*journal.Image{used.Digest: &shelved}}); err != nil {
			return err
		}
	}
	w.note("loading %s into %s", used.Name, w.engine.Name)
	return w.engine.LoadImage(ctx, tag, runnable, w.blobs)
}
