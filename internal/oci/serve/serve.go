// Package serve shows the embedded store's mirror as a read-only registry. The store's
// places share their blobs, so each answer is limited to what the repository's own tags
// lead to: that is what keeps a candidate, and a platform that wasn't judged, out of sight.
package serve

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
)

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|referrers|tags)/([^/]+)$`)

// Registry is an http.Handler. It follows the store as other commands change it.
type Registry struct {
	store *store.Embedded
	warn  func(string)

	mu    sync.Mutex
	known map[store.Place]*repository
	// withheld says why each of some images isn't served.
	withheld map[store.Entry]string
}

// repository is what one place's tags lead to.
type repository struct {
	place            store.Place
	tags             store.Tags
	manifests, blobs map[digest.Digest]v1.Descriptor
	// withheld says why each of some manifests isn't served.
	withheld map[digest.Digest]string
}

// New returns the registry of a store. warn is told what is wrong with the store.
func New(s *store.Embedded, warn func(string)) *Registry {
	return &Registry{store: s, warn: warn, known: map[store.Place]*repository{}}
}

// refusal is an answer in the registry's own form for errors.
type refusal struct {
	status        int
	code, message string
}

func (r refusal) Error() string { return r.message }

func (g *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	err := g.answer(w, request)
	if err == nil {
		return
	}
	refused, intended := err.(refusal) //nolint:errorlint // none is wrapped
	if !intended {
		g.warn(request.URL.Path + ": " + err.Error())
		refused = refusal{http.StatusInternalServerError, "UNKNOWN", "the store can't be read; `outfit serve` says why"}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(refused.status)
	_ = json.NewEncoder(w).Encode(map[string]errcode.Errors{"errors": {{Code: refused.code, Message: refused.message}}}) // the client has gone
}

func (g *Registry) answer(w http.ResponseWriter, request *http.Request) error {
	match := route.FindStringSubmatch(request.URL.Path)
	switch path := request.URL.Path; {
	case request.Method != http.MethodGet && request.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		return refusal{http.StatusMethodNotAllowed, errcode.ErrorCodeUnsupported, "this registry is read-only; images come in through `outfit mirror`"}
	case path == "/v2/" || path == "/v2":
		return send(w, "application/json", struct{}{})
	case path == "/v2/_catalog":
		return g.catalogue(w, request)
	case match == nil || match[2] == "tags" && match[3] != "list":
		return refusal{http.StatusNotFound, errcode.ErrorCodeUnsupported, "there is no such endpoint"}
	}
	r, err := g.repository(match[1])
	if err != nil {
		return err
	}
	switch match[2] {
	case "manifests":
		return g.manifest(w, request, r, match[3])
	case "blobs":
		return g.blob(w, request, r, digest.Digest(match[3]))
	case "referrers":
		return g.referrers(w, request, r, digest.Digest(match[3]))
	default:
		return tags(w, request, r, match[1])
	}
}

// repository takes mirror/NAME, as a gate registry has it, or NAME alone.
func (g *Registry) repository(name string) (*repository, error) {
	short, _ := strings.CutPrefix(name, string(store.Mirror)+"/")
	for _, place := range []store.Place{{Area: store.Mirror, Name: short}, {Area: store.Mirror, Name: name}} {
		if tags, err := g.store.Tags(place); err != nil {
			return nil, err
		} else if len(tags) > 0 {
			return g.current(place, tags)
		}
	}
	return nil, refusal{http.StatusNotFound, errcode.ErrorCodeNameUnknown, "no image of that name has been admitted"}
}

// current works out again what a place holds only if its tags have changed.
func (g *Registry) current(place store.Place, tags store.Tags) (*repository, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if known := g.known[place]; known != nil && known.tags.Equal(tags) {
		return known, nil
	}
	nodes, err := g.store.Reachable(tags)
	if err != nil {
		return nil, err
	}
	withheld, err := g.withheldManifests(place, tags)
	if err != nil {
		return nil, err
	}
	r := &repository{
		withheld:  withheld,
		place:     place,
		tags:      tags,
		manifests: map[digest.Digest]v1.Descriptor{},
		blobs:     map[digest.Digest]v1.Descriptor{},
	}
	for _, node := range nodes {
		r.manifests[node.Descriptor.Digest] = node.Descriptor
	}
	nodes = slices.DeleteFunc(nodes, func(node oci.Node) bool { return withheld[node.Descriptor.Digest] != "" })
	// This leaves out foreign layers. They aren't scanned, so they must not be a way to name a candidate's blob.
	for _, b := range (oci.Graph{Image: nodes}).Blobs() {
		r.blobs[b.Digest] = b
	}
	g.known[place] = r
	return r, nil
}
