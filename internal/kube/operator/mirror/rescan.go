package mirror

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/interrupt"
)

// keepCurrent has every verdict given again when the advisories change, when waivers may have ended with
// the day, and at the rescan interval, since other scanners' databases and the registry give no sign.
func (r *reconciler) keepCurrent(ctx context.Context) error {
	edition := func() string { return r.Gate.Refresh(ctx) + time.Now().UTC().Format(time.DateOnly) }
	// The first look renews too, since a question may have been answered before it.
	last := ""
	rescanned := time.Now()
	for ctx.Err() == nil {
		due := time.Since(rescanned) >= r.RescanInterval
		if due {
			rescanned = time.Now()
			if err := r.sweep(ctx); err != nil {
				log.FromContext(ctx).Error(err, "the cache couldn't be swept")
			}
		}
		now := edition()
		if due || now != last {
			last = now
			r.scans.renew()
		}
		_ = interrupt.Sleep(ctx, r.PollInterval) // it fails only when ctx has ended
	}
	return nil
}

func (r *reconciler) sweep(ctx context.Context) error {
	var objects api.MirroredImageList
	if err := r.client.List(ctx, &objects); err != nil {
		return err
	}
	wanted := map[string]map[digest.Digest]bool{}
	for _, object := range objects.Items {
		if wanted[object.Namespace] == nil {
			wanted[object.Namespace] = map[digest.Digest]bool{}
		}
		for _, d := range object.Status.Digests {
			wanted[object.Namespace][digest.Digest(d.Digest)] = true
		}
	}
	return r.Gate.Sweep(wanted)
}
