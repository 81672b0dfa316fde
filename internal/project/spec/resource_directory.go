package spec

import "github.com/outfit/outfit/internal/node/resource"

func init() { registerResource(&resource.Directory{}, func() Resource { return &Directory{} }) }

// Directory is a resource of type directory.
type Directory struct {
	Header
	resource.Directory
}

// Declare returns what a node is told.
func (d *Directory) Declare(Declarer) resource.Resource {
	return resource.Resource{Body: &d.Directory}
}
