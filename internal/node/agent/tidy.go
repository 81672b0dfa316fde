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

// keep stores the node's copy of the state, and tidies up unless a revert may still need what would go.
func (n *node) keep(ctx context.Context, request protocol.Keep) error {
	n.Checkpoint()
	if err := n.Ledger.SetCopy(request.Copy); err != nil {
		return err
	}
	if n.Record.Current().Unsettled() {
		return nil
	}
	n.sweepThrowaways(ctx)
	err := errors.Join(
		n.disarmIfSettled(ctx),
		n.provideForBoot(nil),
		n.provideForJobs(nil),
		n.Ledger.DropFallback(),
		n.DropUnusedBackups(),
		n.DropXattrs(),
		n.dropUnusedImages(ctx, request),
	)
	if err != nil {
		n.emit(protocol.Event{Warning: fmt.Sprintf("something unused stays until the next apply: %v", err)})
		return nil
	}
	return n.Write(journal.Change{Untidy: new(false)})
}

// dropUnusedImages leaves the engine only the images in use, and the node only the blobs of its kept releases.
func (n *node) dropUnusedImages(ctx context.Context, kept protocol.Keep) error {
	resources := n.Record.Resources()
	keptBlobs := map[digest.Digest]bool{}
	for _, id := range slices.Concat(resource.Blobs(resources), kept.Blobs) {
		keptBlobs[id] = true
	}
	inUse := map[digest.Digest]bool{}
	for _, used := range slices.Concat(resource.Images(resources), n.imagesOfRuns()) {
		inUse[used.Digest] = true
	}
	var errs []error
	for id, recorded := range n.Record.Images {
		image, err := n.Image(id)
		if err != nil && inUse[id] {
			return fmt.Errorf("image %s: %w", recorded.Name, err)
		}
		forRollback := err == nil && recorded.Used && slices.Contains(kept.Images, id)
		if inUse[id] || forRollback {
			for _, part := range image.Blobs() {
				keptBlobs[part.Digest] = true
			}
		}
		if !inUse[id] && (!forRollback || !recorded.Shelved) {
			errs = append(errs, n.unload(ctx, id, forRollback))
		}
	}
	_, err := n.Blobs.Retain(keptBlobs)
	return errors.Join(append(errs, err)...)
}

// unload takes an image out of the engine, and unless a rollback needs it, out of the ledger.
// One that the engine keeps stays in the ledger for the next try.
func (n *node) unload(ctx context.Context, id digest.Digest, forRollback bool) error {
	left := new(*n.Record.Images[id])
	var err error
	if n.Record.Engine != "" && !left.Shelved {
		err = n.removeFromEngine(ctx, resource.Image{Name: left.Name, Digest: id})
	}
	left.Used = forRollback
	left.Shelved = err == nil
	if !forRollback && err == nil {
		left = nil
	}
	return errors.Join(err, n.Write(journal.Change{Images: map[digest.Digest]*journal.Image{id: left}}))
}

func (n *node) removeFromEngine(ctx context.Context, image resource.Image) error {
	e, err := n.Engine(ctx)
	if err != nil {
		return err
	}
	return e.RemoveImage(ctx, n.Root().ImageTag(image))
}
