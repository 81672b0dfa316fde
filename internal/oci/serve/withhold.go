package serve

import (
	"maps"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
)

// Withhold refuses just these images from now on, each with its reason. The entries have no tag.
func (g *Registry) Withhold(reasons map[store.Entry]string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.withheld = maps.Clone(reasons)
	clear(g.known)
}

// withheldManifests returns those of a place's withheld images that none of its other images has.
func (g *Registry) withheldManifests(place store.Place, tags store.Tags) (map[digest.Digest]string, error) {
	withheld := map[digest.Digest]string{}
	served := map[digest.Digest]bool{}
	for tag, root := range tags {
		if tag != oci.KeepTag(root.Digest) {
			continue
		}
		entry := store.Entry{Place: place, Digest: root.Digest}
		children, err := g.store.Children(entry)
		if err != nil {
			return nil, err
		}
		nodes, err := oci.SomeNodes(g.store.Blobs.Read, root.Digest, children)
		if err != nil {
			return nil, err
		}
		for _, node := range nodes {
			if why := g.withheld[entry]; why != "" {
				withheld[node.Descriptor.Digest] = why
			} else {
				served[node.Descriptor.Digest] = true
			}
		}
	}
	maps.DeleteFunc(withheld, func(id digest.Digest, _ string) bool { return served[id] })
	return withheld, nil
}
