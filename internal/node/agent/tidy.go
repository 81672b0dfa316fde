package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// keep drops nothing while a revert may still need it.
func (n *node) keep(ctx context.Context, request protocol.Keep) error {
	n.checkpoint()
	if err := n.ledger.SetCopy(request.Copy); err != nil || !request.Tidy || n.record.Current().Unsettled() {
		return err
	}
	err := errors.Join(n.disarmIfSettled(ctx), journal.FreeReserve(n.folder), n.ledger.DropFallback(), n.dropUnusedBackups(), n.dropUnusedImages(ctx, request))
	if err != nil {
		n.emit(protocol.Event{Warning: fmt.Sprintf("something unused stays until the next apply: %v", err)})
		return nil
	}
	return n.write(journal.Change{Untidy: new(false)})
}

// dropUnusedImages keeps the disk from filling. The engine keeps only what runs.
func (n *node) dropUnusedImages(ctx context.Context, kept protocol.Keep) error {
	resources := n.record.Resources()
	keep, inUse := map[digest.Digest]bool{}, map[digest.Digest]bool{}
	for _, id := range slices.Concat(resource.Blobs(resources), kept.Blobs) {
		keep[id] = true
	}
	for _, used := range resource.Images(resources) {
		inUse[used.Digest] = true
	}
	var errs []error
	for id, image := range n.record.Images {
		needed := inUse[id] || image.Used && slices.Contains(kept.Images, id)
		if runnable, err := n.runnable(id); err != nil && inUse[id] {
			return fmt.Errorf("image %s: %w", image.Name, err)
		} else if needed = needed && err == nil; needed {
			for _, part := range runnable.Blobs() {
				keep[part.Digest] = true
			}
		}
		if !inUse[id] && (!needed || !image.Shelved) {
			errs = append(errs, n.unload(ctx, id, needed))
		}
	}
	_, err := n.blobs.Retain(keep)
	return errors.Join(append(errs, err)...)
}

// unload takes an image out of the engine, and unless it is needed, out of the ledger.
func (n *node) unload(ctx context.Context, id digest.Digest, needed bool) error {
	var err error
	left := new(*n.record.Images[id])
	if n.record.Engine != "" && !left.Shelved {
		if _, err = n.connectEngine(ctx); err == nil {
			err = n.engine.RemoveImage(ctx, n.imageTag(id))
		}
	}
	// One that the engine keeps is remembered for the next try.
	if left.Used, left.Shelved = needed, err == nil; !needed && err == nil {
		left = nil
	}
	return errors.Join(err, n.write(journal.Change{Images: map[digest.Digest]*journal.Image{id: left}}))
}
