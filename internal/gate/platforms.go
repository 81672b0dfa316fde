package gate

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/store"
)

// NodePlatforms says on which platforms nodes use each image. An image that it doesn't
// have, as with nil, is judged for every Linux platform.
type NodePlatforms map[resource.Image][]oci.Platform

// Add notes that a node uses an image. The architecture is as Go names it, or "" if that isn't known yet.
// The digest may be empty for an image that the project declares.
func (n NodePlatforms) Add(image resource.Image, architecture string) {
	if platform := oci.Linux(architecture); !slices.Contains(n[image], platform) {
		n[image] = append(n[image], platform)
	}
}

// byOrigin adds them up for each of a project's definitions. That covers an image's other
// names, and the project's images that a used one is composed from.
func (n NodePlatforms) byOrigin(catalog build.Catalog) map[string][]oci.Platform {
	if len(n) == 0 {
		return nil
	}
	byName := map[string][]oci.Platform{}
	for image, platforms := range n {
		byName[image.Name] = append(byName[image.Name], platforms...)
	}
	byOrigin := map[string][]oci.Platform{}
	for _, declared := range catalog.Images() {
		used := byName[declared.Name]
		if len(used) == 0 {
			continue
		}
		for _, part := range build.WithParts(catalog, declared) {
			byOrigin[part.Origin] = append(byOrigin[part.Origin], used...)
		}
	}
	return byOrigin
}

// withPlatforms decides which of an image's platforms are fetched and judged, given those of the nodes that use it.
func (g *Gate) withPlatforms(s *Session, image mirror.Pinned, used []oci.Platform) mirror.Pinned {
	// Anyone may pull from a registry, on any platform.
	inRegistry := s.Remote != nil && !image.Unlisted
	image.AllPlatforms = inRegistry
	switch {
	case len(g.config.Settings.Platforms) > 0:
		image.Selection = g.config.Settings.Platforms
	case inRegistry || slices.Contains(used, oci.Linux("")):
		image.Selection = nil
	default:
		image.Selection = sortedPlatforms(used)
	}
	return image
}

// withMirroredPlatforms is withPlatforms for an image that is to stay as the mirror has it.
func (g *Gate) withMirroredPlatforms(s *Session, image mirror.Pinned) mirror.Pinned {
	image = g.withPlatforms(s, image, nil)
	if s.Remote != nil {
		return image
	}
	listed, _, _ := g.Embedded.Platforms(image.In(store.Mirror)) // an index that is lost is fetched again
	image.Selection = onlyLinux(listed)
	return image
}

// multiPlatformEntries returns the embedded mirror's images that have more than one Linux platform, listed or not.
func (g *Gate) multiPlatformEntries(ctx context.Context) (map[store.Entry]bool, error) {
	entries, err := g.Embedded.Entries(ctx, nil)
	found := map[store.Entry]bool{}
	for _, entry := range entries {
		if entry.Area != store.Mirror {
			continue
		}
		listed, omitted, err := g.Embedded.Platforms(entry)
		if err != nil || len(onlyLinux(slices.Concat(listed, omitted))) > 1 {
			found[store.Entry{Place: entry.Place, Digest: entry.Digest}] = true
		}
	}
	return found, err
}

// PlatformsBrought returns those of the imported images that came without some Linux platform.
func (g *Gate) PlatformsBrought(images []Exported) (NodePlatforms, error) {
	brought := NodePlatforms{}
	for _, image := range images {
		if len(image.Omitted) == 0 {
			continue
		}
		listed, omitted, err := g.Embedded.Platforms(mirror.NewPinned(image.Name, image.Digest).In(store.Candidates))
		if err != nil {
			return nil, fmt.Errorf("image %s: %w", image.Name, err)
		}
		if len(onlyLinux(omitted)) > 0 {
			brought[resource.Image{Name: image.Name}] = onlyLinux(listed)
		}
	}
	return brought, nil
}

func onlyLinux(platforms []oci.Platform) []oci.Platform {
	return slices.DeleteFunc(platforms, func(p oci.Platform) bool { return p.OS != "linux" })
}

// cameInPart reports whether an image must be copied whole, but the embedded store has it as a candidate with only some platforms.
func (g *Gate) cameInPart(image mirror.Pinned) bool {
	partial, _ := g.Embedded.Partial(store.Candidates) // this only explains another error
	return image.AllPlatforms && slices.ContainsFunc(partial, func(e store.Entry) bool { return e.Digest == image.Digest })
}

func sortedPlatforms(platforms []oci.Platform) []oci.Platform {
	return slices.Compact(slices.SortedFunc(slices.Values(platforms), oci.Platform.Compare))
}
