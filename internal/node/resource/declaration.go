// Package resource is a node's declaration: the ordered resources that it should have,
// with every placeholder filled and every image pinned.
package resource

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/opencontainers/go-digest"
)

// Version is the declaration format that this build writes and reads.
const Version = 1

// Declaration is everything that a node should have.
type Declaration struct {
	Version int    `json:"declaration"`
	Project string `json:"project"`
	Node    string `json:"node"`
	// Root is the folder under which all paths lie, on a local node that has one.
	Root      string            `json:"root,omitempty"`
	Modules   map[string]Module `json:"modules"`
	Resources []Resource        `json:"resources"`
	// Reserved are the private networks of the overlay and of the nodes, which no module's own may overlap.
	Reserved []netip.Prefix `json:"reserved,omitempty"`
	// Roles has the resources that aren't Ordinary, by id.
	Roles map[string]Role `json:"roles,omitempty"`
	// ImageVolumes is set for an inspection, since the node may not have the images yet.
	ImageVolumes ImageVolumes `json:"image_volumes,omitempty"`
}

// RoleOf returns the role of the resource with an id.
func (d Declaration) RoleOf(id string) Role { return cmp.Or(d.Roles[id], Role{Kind: Ordinary}) }

// Module holds what applies to all of one module's resources.
type Module struct {
	Version    string   `json:"version"`
	Timeout    Duration `json:"timeout"`
	RetryCount int      `json:"retry_count"`
	Needs
	// Programs are those that a generator's resources run on the machine.
	Programs []string `json:"programs,omitempty"`
	// Irreversible is `revert: false`. Prerequisites are then the node's modules that must stay with it.
	Irreversible  bool     `json:"irreversible,omitempty"`
	Prerequisites []string `json:"prerequisites,omitempty"`
	// Upgrade is set if the module can tell that a new image doesn't fit its data.
	Upgrade *DataRules `json:"upgrade,omitempty"`
}

// Images returns the distinct images that resources use, in order of first use.
func Images(resources []Resource) []Image {
	var images []Image
	for _, r := range resources {
		if image, ok := r.Image(); ok && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	return images
}

// Blobs returns the digests of the files whose content travels apart from resources.
func Blobs(resources []Resource) []digest.Digest {
	var blobs []digest.Digest
	for _, r := range resources {
		if file, ok := r.Body.(*File); ok && file.Blob != "" {
			blobs = append(blobs, file.Blob)
		}
	}
	return blobs
}
