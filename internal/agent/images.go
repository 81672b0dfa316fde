package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/ledger"
)

// imageTag is an image's name in the engine. No registry can be at that host, so a
// missing image is never pulled from somewhere else.
func (n *node) imageTag(id digest.Digest) string {
	return fmt.Sprintf("outfit.invalid/%s%s:%.16s", image.RepositoryOf(n.record.Images[id].Name), n.rootSuffix(), id.Encoded())
}

// runnable returns the node's platform of an image.
func (n *node) runnable(id digest.Digest) (image.Runnable, error) {
	kept := n.record.Images[id]
	if kept == nil {
		return image.Runnable{}, errors.New("the node was not sent the image")
	}
	found, err := image.Runnables(n.blobs.Read, kept.Manifest.Digest)
	if err != nil {
		return image.Runnable{}, err
	}
	if len(found) != 1 {
		return image.Runnable{}, fmt.Errorf("%s is not one runnable image", kept.Manifest.Digest)
	}
	return found[0], nil
}

// prepare does all that could fail for an image's sake, before anything is stopped.
func (w *work) prepare(ctx context.Context) error {
	change := ledger.Change{Images: map[digest.Digest]*ledger.Image{}}
	changing := w.changing()
	for _, used := range decl.Images(changing) {
		if manifest, sent := w.Manifests[used.Digest]; sent && w.record.Images[used.Digest] == nil {
			change.Images[used.Digest] = &ledger.Image{Name: used.Name, Manifest: manifest}
		}
	}
	if slices.ContainsFunc(changing, decl.Resource.NeedsEngine) {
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
func (w *work) checkBlob(r decl.Resource) error {
	if file, isFile := r.Body.(*decl.File); isFile && file.Blob != "" {
		if err := w.blobs.Check(file.Blob); err != nil {
			return fmt.Errorf("the node's copy of its content: %w", err)
		}
	}
	return nil
}

func (w *work) prepareImage(ctx context.Context, r decl.Resource) error {
	used, uses := r.Image()
	if !uses {
		return nil
	}
	runnable, err := w.runnable(used.Digest)
	if err != nil {
		return fmt.Errorf("image %s: %w", used.Name, err)
	}
	if body, isExtract := r.Body.(*decl.Extract); isExtract {
		w.extractions[r.Key()], err = w.planExtraction(ctx, body, runnable)
		return err
	}
	tag := w.imageTag(used.Digest)
	if loaded, err := w.engine.HasImage(ctx, tag, runnable); err != nil || loaded {
		return err
	}
	if shelved := *w.record.Images[used.Digest]; shelved.Shelved {
		shelved.Shelved = false
		if err := w.write(ledger.Change{Images: map[digest.Digest]*ledger.Image{used.Digest: &shelved}}); err != nil {
			return err
		}
	}
	w.note("loading %s into %s", used.Name, w.engine.Name)
	return w.engine.LoadImage(ctx, tag, runnable, w.blobs)
}
