package gate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// maxDeliveries bounds the race with a registry that collects garbage.
const maxDeliveries = 3

const redeliveryPause = 250 * time.Millisecond

// announce shows one transfer for all that the jobs are expected to download.
func (g *Gate) announce(verb string, jobs []*job, downloads func(*job, v1.Descriptor) bool) (done func()) {
	var total int64
	var names []string
	seen := map[digest.Digest]bool{}
	for _, j := range jobs {
		if j.err != nil {
			continue
		}
		before := total
		for _, b := range j.graph.Blobs() {
			if !seen[b.Digest] && !g.Embedded.Blobs.Has(b) && downloads(j, b) {
				seen[b.Digest], total = true, total+b.Size
			}
		}
		if total > before {
			names = append(names, j.name)
		}
	}
	if len(names) == 0 {
		return func() {}
	} else if len(names) > 1 {
		names[0] = text.Count(len(names), "image")
	}
	transfer := g.Progress.Transfer(verb+" "+names[0], total)
	for _, j := range jobs {
		j.counter = transfer
	}
	return func() {
		for _, j := range jobs {
			j.counter = io.Discard
		}
		transfer.Done()
	}
}

// copyToCandidates brings an image into the store, byte for byte, unless it is there.
func (g *Gate) copyToCandidates(ctx context.Context, j *job) error {
	if j.whole {
		return nil
	}
	// The layers don't wait for the search for attachments, which takes many round trips.
	place, own := j.entry.In(store.Candidates).Place, oci.Graph{Image: j.graph.Image}
	if err := parallel.All(
		func() error { return j.copying(g.putAll(ctx, j, g.store, place, own.Blobs())) },
		func() error { return g.describe(ctx, j) },
	); err != nil {
		return err
	}
	return j.copying(g.deliver(ctx, j, store.Candidates, oci.Graph{Attached: j.graph.Attached}.Blobs()))
}

// deliver gives an area the blobs that it still lacks, and lists the image there.
func (g *Gate) deliver(ctx context.Context, j *job, area store.Area, lacking []v1.Descriptor) error {
	entry := j.entry.In(area)
	for try := 1; ; try, lacking = try+1, j.graph.Blobs() {
		err := g.putAll(ctx, j, g.store, entry.Place, lacking)
		if err == nil {
			err = g.store.List(ctx, entry, j.graph)
		}
		if err == nil {
			j.entry, j.whole = entry, true
		}
		if try == maxDeliveries || !errors.Is(err, registry.ErrIncomplete) {
			return err
		}
		// docker-registry hides a blob while another image's mount rewrites its link, so further tries wait, and take turns.
		if try == 1 {
			select {
			case g.redelivering <- struct{}{}:
				defer func() { <-g.redelivering }()
			case <-ctx.Done(): // the turn may be another tenant's, whose upstream is slow
				return ctx.Err()
			}
		}
		if err := interrupt.Sleep(ctx, time.Duration(try)*redeliveryPause); err != nil {
			return err
		}
	}
}

func (g *Gate) putAll(ctx context.Context, j *job, target store.Store, place store.Place, blobs []v1.Descriptor) error {
	return parallel.Each(blobs, parallelBlobs, func(b v1.Descriptor) error { return g.put(ctx, j, target, place, b) })
}

// put gives a place a blob. If that takes a download, a layer is indexed from it too.
func (g *Gate) put(ctx context.Context, j *job, target store.Store, place store.Place, b v1.Descriptor) error {
	var t *transfer
	unlock := func() {}
	defer func() { unlock() }()
	err := target.Put(ctx, place, b, func() (_ *blob.Arrival, err error) {
		unlock = g.digests.Take(b.Digest)
		if t, err = g.receive(ctx, j, b, g.awaitsIndex(j, b)); err != nil {
			return nil, err
		}
		return t.arrival, nil
	})
	if t == nil {
		return err
	}
	// The gate reads configurations and attestations itself, and a scanner that is a program reads everything.
	if err == nil && (g.program != nil || j.hasBesideLayers(b)) {
		err = t.arrival.Keep()
	}
	return t.finish(err)
}

// transfer is one download, and the indexing that follows it.
type transfer struct {
	arrival *blob.Arrival
	indexed chan error
	cancel  context.CancelFunc
	release func()
}

// receive starts a transfer. The caller holds the blob's lock until it has finished.
func (g *Gate) receive(ctx context.Context, j *job, b v1.Descriptor, index bool) (*transfer, error) {
	t := &transfer{indexed: make(chan error, 1), release: g.transfers.Take()}
	ctx, t.cancel = context.WithCancel(ctx)
	content, counter, err := g.open(ctx, j, b)
	if err == nil {
		t.arrival, err = g.Embedded.Blobs.Receive(ctx, b, content, counter)
	}
	switch {
	case err != nil:
		t.cancel()
		t.release()
		return nil, err
	case index:
		go func() { t.indexed <- g.indexArrival(ctx, b.Digest, t.arrival) }()
	default:
		t.indexed <- nil
	}
	return t, nil
}

func (g *Gate) open(ctx context.Context, j *job, b v1.Descriptor) (content io.ReadCloser, counter io.Writer, err error) {
	if g.Embedded.Blobs.Has(b) {
		content, err = g.Embedded.Blobs.Open(b.Digest)
		return content, io.Discard, err
	}
	content, err = fromNearest(ctx, g, j, func(r upstream.Repository) (io.ReadCloser, error) { return r.Blob(ctx, b) })
	return content, j.counter, err
}

// finish ends the transfer, at once if storing it failed. A bad download is reported in
// preference to whatever it made the others fail with.
func (t *transfer) finish(storeErr error) error {
	defer t.release()
	defer t.cancel()
	if storeErr != nil {
		t.cancel()
	}
	indexErr, downloadErr := <-t.indexed, t.arrival.Wait()
	if storeErr != nil && errors.Is(downloadErr, context.Canceled) {
		downloadErr = nil
	}
	return cmp.Or(downloadErr, storeErr, indexErr, t.arrival.Close())
}

func (j *job) hasBesideLayers(b v1.Descriptor) bool {
	return slices.ContainsFunc(j.graph.Image, func(n oci.Node) bool {
		return n.Manifest.Config.Digest == b.Digest || !n.Manifest.IsRunnable() && hasLayer(n, b)
	})
}

func hasLayer(n oci.Node, b v1.Descriptor) bool {
	return slices.ContainsFunc(n.Manifest.Layers, func(layer v1.Descriptor) bool { return layer.Digest == b.Digest })
}

// awaitsIndex reports whether b is a layer to be scanned that has no index yet.
func (g *Gate) awaitsIndex(j *job, b v1.Descriptor) bool {
	return !g.CopyOnly && slices.ContainsFunc(j.graph.Image, func(n oci.Node) bool { return hasLayer(n, b) && n.Manifest.IsRunnable() }) && !g.indexes.Has(b.Digest)
}
