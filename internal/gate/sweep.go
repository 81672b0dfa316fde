package gate

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/oci"
)

// sweep deletes the blobs, package indexes and facts that no image in the embedded store
// and no wanted image needs.
func (g *Gate) sweep(wanted map[digest.Digest]bool) (freed int64, err error) {
	places, err := g.Embedded.Places()
	if err != nil {
		return 0, err
	}
	kept := &keepers{digests: maps.Clone(wanted)}
	for _, place := range places {
		tags, err := g.Embedded.Tags(place)
		if err != nil {
			return 0, err
		}
		for tag, manifest := range tags {
			if err := kept.add(g.Embedded.Blobs.Read, manifest.Digest); err != nil {
				return 0, fmt.Errorf("%s:%s must stay but can't be read, so no blob was deleted: %w", place, tag, err)
			}
		}
	}
	for _, key := range g.memo.Keys(attachedKey) {
		if wanted[subjectOf(key)] {
			for _, a := range g.rememberedAttachments(attachedKey + key) {
				_ = kept.add(g.Embedded.Blobs.Read, a.Manifest.Digest) // as below
			}
		}
	}
	for id := range wanted {
		_ = kept.add(g.Embedded.Blobs.Read, id) // what isn't here has nothing here to keep
		kept.chains = append(kept.chains, []digest.Digest{archiveKey(id)})
	}
	lostLayers := map[string]bool{}
	for _, key := range g.memo.Keys(layerKey) {
		lostLayers[layerKey+key] = !kept.digests[g.rememberedLayer(layerKey+key).Descriptor.Digest]
	}
	freed, err = g.Embedded.Blobs.Retain(kept.digests)
	return freed, errors.Join(err, g.indexes.Retain(kept.chains), g.memo.Retain(func(key string) bool {
		return subjectOf(key) == "" && !lostLayers[key] || kept.digests[subjectOf(key)]
	}))
}

// subjectOf returns the digest that ends a key of the memo, if one does.
func subjectOf(key string) digest.Digest {
	if id := digest.Digest(key[strings.LastIndexByte(key, ' ')+1:]); id.Validate() == nil {
		return id
	}
	return ""
}

// keepers are the digests that stay, and each platform's layers.
type keepers struct {
	digests map[digest.Digest]bool
	chains  [][]digest.Digest
}

func (k *keepers) add(read oci.Read, root digest.Digest) error {
	nodes, err := oci.Nodes(read, root)
	for _, node := range nodes {
		k.digests[node.Descriptor.Digest], k.chains = true, append(k.chains, digestsOf(readable(node.Manifest)))
		for _, b := range node.Manifest.Blobs() {
			k.digests[b.Digest] = true
		}
	}
	return err
}
