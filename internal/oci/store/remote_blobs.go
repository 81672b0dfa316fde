package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/registry"
)

// homeKey has the size in it, because a mount wouldn't notice a manifest that lies about that.
func (r *Remote) homeKey(b v1.Descriptor) string {
	return fmt.Sprintf("home %s %d %s", r.location, b.Size, b.Digest)
}

// home returns a place that holds a blob, or may, and whether this run has seen it there.
func (r *Remote) home(b v1.Descriptor) (home Place, seen bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	home, seen = r.homes[r.homeKey(b)]
	if seen {
		return home, true
	}
	return parsePlace(r.memo.Get(r.homeKey(b))), false
}

func (r *Remote) noteHome(b v1.Descriptor, home Place) error {
	r.mu.Lock()
	r.homes[r.homeKey(b)] = home
	r.mu.Unlock()
	return r.memo.Set(r.homeKey(b), home.String())
}

// Knows implements Store.
func (r *Remote) Knows(b v1.Descriptor) bool {
	home, _ := r.home(b)
	return home.Name != ""
}

// Put implements Store. Images of one repository, such as those of a matrix, give it a shared blob only once.
// That is more than thrift: docker-registry hides a blob while a mount or upload rewrites the repository's
// link to it, and refuses another image's manifest in that moment.
func (r *Remote) Put(ctx context.Context, place Place, b v1.Descriptor, fetch Fetch) error {
	target, err := r.Repository(ctx, place)
	if err != nil {
		return err
	}
	link := link{place, b.Digest}
	defer r.linking.Take(link)()
	if _, linked := r.linked.Load(link); linked {
		held, err := target.HasBlob(ctx, b) // the registry may have collected it since
		if err != nil || held {
			return err
		}
	}
	if err := r.mountOrUpload(ctx, target, place, b, fetch); err != nil {
		return err
	}
	r.linked.Store(link, true)
	return nil
}

// mountOrUpload lets the first of the places that want a blob upload it. The rest wait and mount it.
func (r *Remote) mountOrUpload(ctx context.Context, target *registry.Repository, place Place, b v1.Descriptor, fetch Fetch) error {
	release := r.uploading.Take(b.Digest)
	defer release()
	home, seen := r.home(b)
	if seen {
		release()
	}
	if home.Name != "" && home != place {
		switch err := r.mount(ctx, target, b, home); {
		case err == nil && !seen:
			return r.noteHome(b, place)
		case !errors.Is(err, oci.ErrNotFound):
			return err
		}
	}
	var held bool
	var err error
	if !isCheapToUpload(b) && (!r.Shared || home.Name != "") {
		held, err = target.HasBlob(ctx, b)
	}
	if err == nil && !held {
		err = r.upload(ctx, target, place, b, fetch)
	}
	if err != nil {
		return err
	}
	return r.noteHome(b, place)
}

// isCheapToUpload reports whether uploading a blob costs no more than asking for it: an image's
// configuration is small, and the gate has a copy anyway.
func isCheapToUpload(b v1.Descriptor) bool {
	return b.Size <= 64<<10 && (b.MediaType == v1.MediaTypeImageConfig || b.MediaType == oci.DockerConfig)
}

func (r *Remote) upload(ctx context.Context, target *registry.Repository, place Place, b v1.Descriptor, fetch Fetch) error {
	download, err := fetch()
	if err != nil {
		return err
	}
	// Noted first, so that a run killed just after the upload leaves word of it. The size
	// is not yet proven, so a run that goes by this note asks for it.
	err = r.memo.Set(r.namesKey()+place.Name, "used")
	if err == nil && !r.Shared {
		err = r.memo.Set(r.homeKey(b), place.String())
	}
	if err != nil {
		return err
	}
	return target.Upload(ctx, b, func() (io.ReadCloser, error) { return io.NopCloser(download.Reader()), nil })
}

// mount fails with oci.ErrNotFound if home doesn't hold the blob after all.
func (r *Remote) mount(ctx context.Context, target *registry.Repository, b v1.Descriptor, home Place) error {
	source, err := r.Repository(ctx, home)
	if err != nil {
		return err
	}
	if _, seen := r.home(b); !seen {
		held, err := source.HasBlob(ctx, b)
		if err != nil || !held {
			return cmp.Or(err, oci.ErrNotFound)
		}
	}
	return target.Mount(ctx, b, source, func() (io.ReadCloser, error) {
		release := r.relaying.Take()
		content, err := source.Blob(ctx, b)
		if err != nil {
			release()
			return nil, err
		}
		return relayed{blob.Verify(content, b.Digest, b.Size), sync.OnceValue(func() error {
			defer release()
			return content.Close()
		})}, nil
	})
}

// relayed is a blob on its way from one repository to another, where mounts are refused.
type relayed struct {
	io.Reader
	close func() error
}

func (r relayed) Close() error { return r.close() }
