package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// prepare does all that could fail because of an image or a blob, before anything is stopped.
// A repair that can't be prepared fails only as its own step, so that it stands in no change's way.
func (w *work) prepare(ctx context.Context) error {
	changing := plan.Changing(w.Declaration.Resources, w.Steps)
	line := journal.Change{Images: map[digest.Digest]*journal.Image{}}
	for _, used := range resource.Images(changing) {
		if manifest, sent := w.Manifests[used.Digest]; sent && w.Record.Images[used.Digest] == nil {
			line.Images[used.Digest] = &journal.Image{Name: used.Name, Manifest: manifest}
		}
	}
	if slices.ContainsFunc(changing, resource.Resource.NeedsEngine) {
		name, err := w.EngineName(ctx)
		if err != nil {
			return err
		}
		line.Engine = name
	}
	if err := w.Write(line); err != nil {
		return err
	}
	for _, r := range changing {
		err := w.checkRulesFirst(ctx, r, changing)
		if err == nil {
			err = w.prepareResource(ctx, r)
		}
		if err == nil && w.Release.ID != "" { // a restart changes no image
			err = w.checkCompatible(ctx, r)
		}
		isUpkeep := slices.ContainsFunc(w.Steps, func(step plan.Step) bool { return step.Key == r.Key() && step.Upkeep })
		if err != nil && isUpkeep && ctx.Err() == nil {
			w.unprepared[r.Key()] = err
		} else if err != nil {
			return fmt.Errorf("%s %s: %w", r.Body.Type(), r.ID, err)
		}
	}
	if err := handlers.CheckPaths(w.Node, w.Declaration.Resources, w.handlers); err != nil {
		return err
	}
	w.prepared = true
	return nil
}

// prepareResource makes the handler for r's step.
func (w *work) prepareResource(ctx context.Context, r resource.Resource) error {
	if r.NeedsEngine() {
		if err := w.prepareEngine(ctx, r); err != nil {
			return err
		}
	}
	handler := handlers.For(r)
	if preparer, prepares := handler.(handlers.Preparer); prepares {
		if err := preparer.Prepare(ctx, w.Node); err != nil {
			return err
		}
	}
	w.handlers[r.Key()] = handler
	return nil
}

// prepareEngine connects to the engine, and loads r's image if the engine lacks it.
func (w *work) prepareEngine(ctx context.Context, r resource.Resource) error {
	e, err := w.Engine(ctx)
	if err != nil {
		return err
	}
	used, usesImage := r.Image()
	if !usesImage {
		return nil
	}
	image, err := w.Image(used.Digest)
	if err != nil {
		return fmt.Errorf("image %s: %w", used.Name, err)
	}
	loaded, err := e.HasImage(ctx, image.Tag, image.Runnable)
	if err != nil || loaded {
		return err
	}
	if kept := *w.Record.Images[used.Digest]; kept.Shelved {
		if err := w.MakeRoomForImage(); err != nil {
			return err
		}
		kept.Shelved = false
		if err := w.Write(journal.Change{Images: map[digest.Digest]*journal.Image{used.Digest: &kept}}); err != nil {
			return err
		}
	}
	w.note(fmt.Sprintf("loading %s into %s", used.Name, e.Name()))
	return e.LoadImage(ctx, image.Tag, image.Runnable, w.Node.Blobs)
}
