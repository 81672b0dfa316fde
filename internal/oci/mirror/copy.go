package mirror

import (
	"context"
	"errors"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
)

const (
	// maxDeliveries bounds the race with a registry that collects garbage.
	maxDeliveries   = 3
	redeliveryPause = 250 * time.Millisecond
)

// Store copies an image that has been read to the candidates, byte for byte, unless the store has all of it.
func (c *Copier) Store(ctx context.Context, image Image) (Image, error) {
	if image.Complete {
		return image, nil
	}
	// The layers don't wait for the search for attachments, which takes many round trips.
	var described Image
	err := parallel.All(func() error {
		own := oci.Graph{Image: image.Graph.Image}.Blobs()
		return image.copying(c.putAll(ctx, image, c.Target, image.In(store.Candidates).Place, own))
	}, func() (err error) {
		described, err = c.Describe(ctx, image)
		return err
	})
	if err != nil {
		return described, err
	}
	stored, err := c.deliver(ctx, described, store.Candidates, oci.Graph{Attached: described.Graph.Attached}.Blobs())
	return stored, image.copying(err)
}

// Promote copies a stored image to the mirror. Nothing else writes there, and the caller must have a verdict that allows it.
func (c *Copier) Promote(ctx context.Context, image Image) (Image, error) {
	switch {
	case image.InMirror():
		return image, nil
	case image.Area != store.Candidates || !image.described:
		return image, errors.New("it isn't among the candidates")
	}
	return c.deliver(ctx, image, store.Mirror, image.Graph.Blobs())
}

// deliver gives an area the blobs that it still lacks, and lists the image there.
func (c *Copier) deliver(ctx context.Context, image Image, area store.Area, lacking []v1.Descriptor) (Image, error) {
	err := c.deliverOnce(ctx, image, area, lacking)
	if errors.Is(err, registry.ErrIncomplete) {
		err = c.redeliver(ctx, image, area)
	}
	if err != nil {
		return image, err
	}
	image.Area = area
	image.Complete = true
	return image, nil
}

func (c *Copier) deliverOnce(ctx context.Context, image Image, area store.Area, blobs []v1.Descriptor) error {
	entry := image.In(area)
	if err := c.putAll(ctx, image, c.Target, entry.Place, blobs); err != nil {
		return err
	}
	return c.Target.PutManifests(ctx, entry, image.Graph)
}

// redeliver tries again after a registry lost a blob: to its garbage collector, or for a moment,
// while another process mounted the same one. Images take turns, so that they don't do that to each other.
func (c *Copier) redeliver(ctx context.Context, image Image, area store.Area) error {
	select {
	case c.Redelivery <- struct{}{}:
		defer func() { <-c.Redelivery }()
	case <-ctx.Done(): // the turn may be another tenant's, whose upstream is slow
		return ctx.Err()
	}
	for try := 1; ; try++ {
		if err := interrupt.Sleep(ctx, time.Duration(try)*redeliveryPause); err != nil {
			return err
		}
		err := c.deliverOnce(ctx, image, area, image.Graph.Blobs())
		if try+1 == maxDeliveries || !errors.Is(err, registry.ErrIncomplete) {
			return err
		}
	}
}
