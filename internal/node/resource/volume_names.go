package resource

import "github.com/opencontainers/go-digest"

// VolumeNames has the engine's name for each of a resource's volumes that doesn't go by its default one,
// because it has kept its data through a rename. A plan fills it in from what the node holds.
type VolumeNames map[string]string

// ImageVolumes has the paths at which each image declares a volume.
type ImageVolumes map[digest.Digest][]Location

// VolumeNames returns those of r's container.
func (r Resource) VolumeNames() VolumeNames {
	switch body := r.Body.(type) {
	case *Container:
		return body.VolumeNames
	case *Run:
		return body.VolumeNames
	case *Job:
		return body.VolumeNames
	default:
		return nil
	}
}

// WithVolumeNames returns r with other VolumeNames. It doesn't change r's body.
func (r Resource) WithVolumeNames(names VolumeNames) Resource {
	switch body := r.Body.(type) {
	case *Container:
		named := *body
		named.VolumeNames = names
		r.Body = &named
	case *Job:
		named := *body
		named.VolumeNames = names
		r.Body = &named
	case *Run:
		named := *body
		named.VolumeNames = names
		r.Body = &named
	}
	return r
}
