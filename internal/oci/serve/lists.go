package serve

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/outfit/outfit/internal/oci/store"
)

type tagList struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type catalogue struct {
	Repositories []string `json:"repositories"`
}

func send[T struct{} | tagList | catalogue | v1.Index](w http.ResponseWriter, mediaType string, document T) error {
	w.Header().Set("Content-Type", mediaType)
	_ = json.NewEncoder(w).Encode(document) // it fails only if the client has gone
	return nil
}

// Repositories returns the names of those that are served.
func (g *Registry) Repositories() ([]string, error) {
	places, err := g.store.Places()
	names := []string{}
	for _, place := range places {
		if place.Area == store.Mirror {
			names = append(names, place.String())
		}
	}
	return names, err
}

func (g *Registry) catalogue(w http.ResponseWriter, request *http.Request) error {
	names, err := g.Repositories()
	if err == nil {
		names, err = page(w, request, names)
	}
	if err != nil {
		return err
	}
	return send(w, "application/json", catalogue{names})
}

func tags(w http.ResponseWriter, request *http.Request, r *repository, name string) error {
	names, err := page(w, request, slices.Sorted(maps.Keys(r.tags)))
	if err != nil {
		return err
	}
	return send(w, "application/json", tagList{name, names})
}

// page returns the part of a sorted list that n and last ask for, and links to the next.
func page(w http.ResponseWriter, request *http.Request, names []string) ([]string, error) {
	query := request.URL.Query()
	names = slices.DeleteFunc(names, func(name string) bool { return name <= query.Get("last") })
	if !query.Has("n") {
		return names, nil
	}
	size, err := strconv.Atoi(query.Get("n"))
	if err != nil || size < 0 {
		return nil, refusal{http.StatusBadRequest, "PAGINATION_NUMBER_INVALID", "n must be a number"}
	}
	if size > 0 && size < len(names) {
		w.Header().Set("Link", fmt.Sprintf(`<%s?n=%d&last=%s>; rel="next"`, request.URL.EscapedPath(), size, url.QueryEscape(names[size-1])))
	}
	return names[:min(size, len(names))], nil
}

func (g *Registry) referrers(w http.ResponseWriter, request *http.Request, r *repository, subject digest.Digest) error {
	if subject.Validate() != nil {
		return refusal{http.StatusBadRequest, errcode.ErrorCodeDigestInvalid, "that is not a digest"}
	}
	stored, err := g.store.Open(request.Context(), r.place)
	if err != nil {
		return err
	}
	attachments, err := stored.Attachments(request.Context(), subject)
	if err != nil {
		return err
	}
	index := v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex, Manifests: []v1.Descriptor{}}
	wanted := request.URL.Query().Get("artifactType")
	for _, a := range attachments {
		if a.Tag == "" && (wanted == "" || a.Manifest.ArtifactType == wanted) {
			index.Manifests = append(index.Manifests, a.Manifest)
		}
	}
	if wanted != "" {
		w.Header().Set("OCI-Filters-Applied", "artifactType")
	}
	return send(w, v1.MediaTypeImageIndex, index)
}
