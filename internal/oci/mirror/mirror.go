// Package mirror copies images: from upstream to a store's candidates, and from there to its mirror.
// It decides nothing. Each step takes an Image and returns a new one:
//
//	Pinned ─ Plan ─▶ Image ─ Store ─▶ a candidate ─ Promote ─▶ in the mirror
//
// Manifests and configurations are always kept in the embedded store's folder, whichever store holds the image.
package mirror

import (
	"context"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// parallelBlobs is how many blobs or manifests of one image are worked on at once.
const parallelBlobs = 16

// Indexer reads a layer's packages. A layer is indexed from its download, so that it is read only once.
type Indexer interface {
	Has(layer digest.Digest) bool
	IndexDownload(ctx context.Context, layer digest.Digest, download *blob.Download) error
	IndexStored(ctx context.Context, layer digest.Digest) error
}

// Config is what a Copier works with.
type Config struct {
	// Target holds the images. It is Local, or a registry.
	Target    store.Store
	Local     *store.Embedded
	Memo      *kvcache.Cache
	Upstreams *upstream.Pool
	// Indexer may be nil where nothing is judged.
	Indexer Indexer
	// Signers returns the signatures that an image must have. It may be nil.
	Signers  func(Pinned) []Signer
	Progress progress.Reporter

	// Transfers limits the downloads under way. A goroutine takes a digest's lock first, then one of these.
	Transfers parallel.Slots
	// Redelivery is held by an image whose first delivery was refused as incomplete.
	Redelivery parallel.Slots

	// Recheck asks upstream for attachments again, and the store for every blob.
	Recheck bool
	// KeepLayers keeps the layers of judged platforms in Local too, for a scanner that reads them there.
	KeepLayers bool
	// ForgetAttachments asks for an image's attachments each time, because other programs copy them too.
	ForgetAttachments bool
}

// Copier moves images into and within one store. It is safe for concurrent use.
type Copier struct {
	Config

	digests parallel.Locks[digest.Digest]
	// remembering is held while the memo's record of an image's attachments is rewritten.
	remembering sync.Mutex
}

// New returns a copier that has contacted nothing yet.
func New(config Config) *Copier { return &Copier{Config: config} }
