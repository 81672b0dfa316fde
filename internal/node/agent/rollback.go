package agent

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// isCommand reports whether a step runs a `run` or a phase.
func isCommand(step plan.Step) bool {
	runs := step.Type == (&resource.Run{}).Type() || step.Class() == resource.PhaseHook
	return runs && step.Action != plan.Remove
}

// tryCommand runs a command of a rollback. One that fails, as an old migration does on a newer schema, must not keep
// the bad version live. It is reported and stays pending. The module's checks still decide whether the rollback holds.
func (w *work) tryCommand(ctx context.Context, step plan.Step) error {
	module := step.Module()
	err := stepError(step, refuseAfterFailedPhase(w.Declaration.Resources[w.order[step.Key]], w.halted))
	if err == nil {
		err = w.runStep(ctx, step)
	}
	if err == nil {
		w.report(protocol.Event{Note: step.Outcome()}, 1)
		return nil
	}
	if ctx.Err() != nil {
		w.cleanUpAfter(ctx, w.done)
		return err
	}
	if step.Class() == resource.PhaseHook {
		w.halted = append(w.halted, module)
	}
	// The command may have used up the module's time, and nothing should wait for its check.
	delete(w.deadlines, module)
	w.ready[step.Key] = true
	w.report(protocol.Event{Note: step.ID + " failed; the rollback goes on", PassedOver: w.secrets.redact(err.Error())}, 1)
	return nil
}

// lostBlobs returns the images and large files of some resources that the node doesn't have whole.
func (n *node) lostBlobs(resources []resource.Resource) (lost []digest.Digest) {
	lacks := func(blob v1.Descriptor) bool { return !n.Blobs.Has(blob) }
	for _, used := range resource.Images(resources) {
		if image, err := n.Image(used.Digest); err != nil || slices.ContainsFunc(image.Blobs(), lacks) {
			lost = append(lost, used.Digest)
		}
	}
	for _, id := range resource.Blobs(resources) {
		if _, has := n.Blobs.Size(id); !has {
			lost = append(lost, id)
		}
	}
	return lost
}
