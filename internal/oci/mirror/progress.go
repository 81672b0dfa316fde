package mirror

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/text"
)

type counterKey struct{}

// Announce shows one transfer for the blobs of some images that are expected to be downloaded.
// Downloads count towards it if they are given the context that it returns.
func (c *Copier) Announce(
	ctx context.Context, verb string, images []Image, downloads func(Image, v1.Descriptor) bool,
) (_ context.Context, done func()) {
	var total int64
	var names []string
	seen := map[digest.Digest]bool{}
	for _, image := range images {
		before := total
		for _, b := range image.Graph.Blobs() {
			if !seen[b.Digest] && !c.Local.Blobs.Has(b) && downloads(image, b) {
				seen[b.Digest] = true
				total += b.Size
			}
		}
		if total > before {
			names = append(names, image.Name)
		}
	}
	if len(names) == 0 {
		return ctx, func() {}
	}
	subject := names[0]
	if len(names) > 1 {
		subject = text.Count(len(names), "image")
	}
	transfer := c.Progress.Transfer(verb+" "+subject, total)
	return context.WithValue(ctx, counterKey{}, transfer), transfer.Done
}

// StoringDownloads reports whether Store, or the indexing after it, is likely to download a blob.
func (c *Copier) StoringDownloads(image Image, b v1.Descriptor) bool {
	return !image.Complete && !c.Target.Knows(b) || c.NeedsIndex(image, b)
}

func counterOf(ctx context.Context) io.Writer {
	if counter, announced := ctx.Value(counterKey{}).(io.Writer); announced {
		return counter
	}
	return io.Discard
}
