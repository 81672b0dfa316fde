package store

import (
	"context"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/registry"
)

// push is a manifest, and the tag or digest that it is stored under.
type push struct {
	node      oci.Node
	reference string
}

func pushManifests(ctx context.Context, repository *registry.Repository, manifests blob.Folder, ordered [][]push) error {
	for _, wave := range ordered {
		err := parallel.Each(wave, parallelRequests, func(p push) error {
			content, err := manifests.Read(p.node.Descriptor.Digest, oci.MaxManifestBytes)
			if err != nil {
				return err
			}
			return repository.PutManifest(ctx, p.node, content, p.reference)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// waves orders an image's pushes: children before indexes, subjects before what is attached
// to them, and the image's own tags last. Those of one wave can go at once.
func waves(tags []string, graph oci.Graph) [][]push {
	root := graph.Image[len(graph.Image)-1]
	untagged := graph.Image
	if len(graph.Attachments) == 0 {
		untagged = untagged[:len(untagged)-1]
	}
	ordered := slices.Concat(byDigest(untagged), byDigest(graph.Attached))
	var cosigned []push
	for _, a := range graph.Attachments {
		if a.Tag != "" {
			at := slices.IndexFunc(graph.Attached, func(n oci.Node) bool { return n.Descriptor.Digest == a.Manifest.Digest })
			cosigned = append(cosigned, push{graph.Attached[at], a.Tag})
		}
	}
	ordered = append(ordered, cosigned)
	for _, tag := range tags {
		ordered = append(ordered, []push{{root, tag}})
	}
	return ordered
}

// byDigest puts the manifests that need no other first, and then each of the rest by itself.
func byDigest(nodes []oci.Node) [][]push {
	ordered := make([][]push, 1)
	for _, node := range nodes {
		p := push{node, node.Descriptor.Digest.String()}
		if node.Manifest.IsIndex() || node.Manifest.Subject != nil {
			ordered = append(ordered, []push{p})
		} else {
			ordered[0] = append(ordered[0], p)
		}
	}
	return ordered
}
