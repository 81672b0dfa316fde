package spec

import "github.com/outfit/outfit/internal/node/resource"

func init() { registerResource(&resource.Link{}, func() Resource { return &Link{} }) }

// Link is a resource of type link.
type Link struct {
	Header
	resource.Link
}

// Declare returns what a node is told.
func (l *Link) Declare(Declarer) resource.Resource {
	return resource.Resource{Body: &l.Link}
}
