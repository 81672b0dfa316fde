package serve

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
)

func describe(w http.ResponseWriter, mediaType string, id digest.Digest) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", id.String())
	w.Header().Set("Etag", strconv.Quote(id.String()))
}

func (g *Registry) manifest(w http.ResponseWriter, request *http.Request, r *repository, reference string) error {
	described, listed := r.tags[reference]
	if !listed {
		described, listed = r.manifests[digest.Digest(reference)]
	}
	if !listed {
		return refusal{http.StatusNotFound, errcode.ErrorCodeManifestUnknown, "no such manifest has been admitted"}
	}
	if why := r.withheld[described.Digest]; why != "" {
		return refusal{http.StatusForbidden, errcode.ErrorCodeDenied, why}
	}
	content, err := g.store.Blobs.Read(described.Digest, oci.MaxManifestBytes)
	if err != nil {
		return err
	}
	describe(w, described.MediaType, described.Digest)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
	return nil
}

var errNoBlob = refusal{http.StatusNotFound, errcode.ErrorCodeBlobUnknown, "no admitted image of this repository has that blob"}

func (g *Registry) blob(w http.ResponseWriter, request *http.Request, r *repository, id digest.Digest) error {
	described, reachable := r.blobs[id]
	if !reachable {
		return errNoBlob
	}
	file, err := g.store.Blobs.OpenUnverified(id)
	if errors.Is(err, fs.ErrNotExist) {
		g.warn("the store has lost " + id.String() + " of " + r.place.String() + "; run `outfit mirror`")
		return errNoBlob
	} else if err != nil {
		return err
	}
	defer file.Close()
	describe(w, "application/octet-stream", id)
	if request.Method == http.MethodHead || request.Header.Get("Range") != "" {
		http.ServeContent(w, request, "", time.Time{}, file) // only the client can verify a part
		return nil
	}
	g.sendVerified(w, described)
	return nil
}

// sendVerified holds the last byte back until the blob is proven, and else breaks off.
func (g *Registry) sendVerified(w http.ResponseWriter, described v1.Descriptor) {
	w.Header().Set("Accept-Ranges", "bytes")
	w.Header().Set("Content-Length", strconv.FormatInt(described.Size, 10))
	content, err := g.store.Blobs.Open(described.Digest)
	var last []byte
	if err == nil {
		defer content.Close()
		if _, err = io.CopyN(w, content, max(described.Size-1, 0)); err == nil {
			last, err = io.ReadAll(content)
		}
	}
	if errors.Is(err, blob.ErrMismatch) {
		g.warn(described.Digest.String() + " was damaged and has been dropped; run `outfit mirror`")
	}
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	_, _ = w.Write(last) // a client that has gone needs nothing
}
