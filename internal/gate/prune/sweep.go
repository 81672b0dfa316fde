package prune

import (
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
)

// Sweep deletes the blobs, package indexes and facts that no image in a cache's embedded store
// and no wanted image needs. Nothing else may use the cache meanwhile.
func Sweep(cache *gate.Cache, wanted map[digest.Digest]bool) (freed int64, _ error) {
	kept, err := toKeep(cache, wanted)
	if err != nil {
		return 0, err
	}
	made := build.RememberedLayers(cache.Memo)
	keepsFact := func(key string) bool {
		about, isLayer := made[key]
		if subject := subjectOf(key); subject != "" {
			return kept.digests[subject]
		}
		return !isLayer || kept.digests[about]
	}
	freed, err = cache.Embedded.Blobs.Retain(kept.digests)
	return freed, errors.Join(err, cache.Indexes.Retain(kept.chains), cache.Memo.Retain(keepsFact))
}

// subjectOf returns the digest that ends a key of the memo, if one does.
func subjectOf(key string) digest.Digest {
	if id := digest.Digest(key[strings.LastIndexByte(key, ' ')+1:]); id.Validate() == nil {
		return id
	}
	return ""
}

// keepSet is the digests that stay, and the layers of each platform that stays.
type keepSet struct {
	digests map[digest.Digest]bool
	chains  [][]digest.Digest
}

func toKeep(cache *gate.Cache, wanted map[digest.Digest]bool) (*keepSet, error) {
	embedded := cache.Embedded
	places, err := embedded.Places()
	if err != nil {
		return nil, err
	}
	kept := &keepSet{digests: map[digest.Digest]bool{}}
	for _, place := range places {
		tags, err := embedded.Tags(place)
		if err != nil {
			return nil, err
		}
		nodes, err := embedded.Reachable(tags)
		if err != nil {
			return nil, fmt.Errorf("%s must stay but can't be read, so no blob was deleted: %w", place, err)
		}
		kept.add(nodes)
	}
	// What isn't here has nothing here to keep, so errors are passed over from now on.
	for _, a := range mirror.RememberedAttachments(cache.Memo, wanted) {
		nodes, _ := embedded.FetchedNodes(a.Manifest.Digest)
		kept.add(nodes)
	}
	for id := range wanted {
		nodes, _ := embedded.FetchedNodes(id)
		kept.add(nodes)
		kept.digests[id] = true
		kept.chains = append(kept.chains, []digest.Digest{build.ArchiveKey(id)})
	}
	return kept, nil
}

func (k *keepSet) add(nodes []oci.Node) {
	for _, node := range nodes {
		k.digests[node.Descriptor.Digest] = true
		k.chains = append(k.chains, oci.Digests(node.Manifest.ReadableLayers()))
		for _, b := range node.Manifest.Blobs() {
			k.digests[b.Digest] = true
		}
	}
}
