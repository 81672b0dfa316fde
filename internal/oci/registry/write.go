package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/oci"
)

// Content opens a blob from its start, once for each try of an upload.
type Content func() (io.ReadCloser, error)

// Upload stores a blob.
func (r *Repository) Upload(ctx context.Context, blob v1.Descriptor, open Content) error {
	return r.explain(r.upload(ctx, blob, open))
}

func (r *Repository) upload(ctx context.Context, blob v1.Descriptor, open Content) error {
	for try := 1; ; try++ {
		content, err := open()
		if err != nil {
			return err
		}
		err = r.remote.Blobs().Push(ctx, blob, bodyOf(blob, content))
		_ = content.Close() // only read from
		if try == httpx.MaxTries || !brokeOff(err, try) {
			return err
		}
		if err := r.host.transport.BackOff(ctx, try, "broke off an upload"); err != nil {
			return err
		}
	}
}

// bodyOf hides content's Close from the request, which could call it during a Read.
func bodyOf(blob v1.Descriptor, content io.Reader) io.Reader {
	if blob.Size == 0 {
		return http.NoBody
	}
	return struct{ io.Reader }{content}
}

// brokeOff reports whether the request that carried a blob failed in a way that a new
// upload, with a new token, may not. The transport has retried all other requests itself.
func brokeOff(err error, try int) bool {
	if refusal, refused := errors.AsType[*errcode.ErrorResponse](err); refused {
		status := refusal.StatusCode
		return refusal.Method == http.MethodPut && (httpx.IsBusy(status) || status == http.StatusUnauthorized || status == http.StatusNotFound)
	}
	return httpx.IsTransient(err, try)
}

// Mount gives the repository a blob that another of the same registry holds. If the
// registry won't, the blob is uploaded from open.
func (r *Repository) Mount(ctx context.Context, blob v1.Descriptor, from *Repository, open Content) error {
	err := r.remote.Mount(ctx, blob, from.Path(), open)
	if isRefusal(err) || brokeOff(err, 1) {
		err = r.upload(ctx, blob, open)
	}
	return r.explain(err)
}

// PutManifest stores a manifest under a tag or its digest. A referrer is added to the
// fallback tag where the registry has no API for them.
func (r *Repository) PutManifest(ctx context.Context, node oci.Node, content []byte, reference string) error {
	err := r.remote.PushReference(ctx, node.Descriptor, bytes.NewReader(content), reference)
	switch {
	case hasCode(err, errcode.ErrorCodeManifestBlobUnknown, errcode.ErrorCodeBlobUnknown, errcode.ErrorCodeManifestUnknown):
		return explained{fmt.Sprintf("%v: %v", ErrIncomplete, r.explain(err)), ErrIncomplete}
	case isRefusal(err) && !isDenial(statusOf(err)):
		return explained{fmt.Sprintf("%s refuses the manifest %s, whose types are %s, and Outfit converts nothing: %v",
			r.remote.Reference.Registry, node.Descriptor.Digest, strings.Join(typesIn(node), ", "), r.explain(err)), ErrRefused}
	default:
		return r.explain(err)
	}
}

func typesIn(node oci.Node) []string {
	types := []string{node.Descriptor.MediaType}
	for _, part := range slices.Concat(node.Manifest.Blobs(), node.Manifest.Manifests) {
		if !slices.Contains(types, part.MediaType) {
			types = append(types, part.MediaType)
		}
	}
	return types
}

// Delete removes a manifest and its tags, and confirms that by reading back.
func (r *Repository) Delete(ctx context.Context, id digest.Digest) error {
	// Told no type, the library leaves the list of referrers alone; that goes with its subject.
	ctx = r.forReading(ctx)
	switch err := r.remote.Manifests().Delete(ctx, v1.Descriptor{Digest: id}); {
	case isRefusal(err) && statusOf(err) != http.StatusUnauthorized:
		return fmt.Errorf("%w: %s", ErrRetained, httpx.Redact(err.Error()))
	case err != nil && !errors.Is(err, errdef.ErrNotFound):
		return r.explain(err)
	}
	switch _, err := r.Resolve(ctx, id.String()); {
	case err == nil:
		return fmt.Errorf("%w %s", ErrUncollected, id)
	case errors.Is(err, oci.ErrNotFound):
		return nil
	default:
		return err
	}
}
