package spec

import "github.com/outfit/outfit/internal/node/resource"

func init() { registerResource(&resource.Extract{}, func() Resource { return &Extract{} }) }

// Extract is a resource of type extract.
type Extract struct {
	Header
	Image ImageUse          `json:"image" doc:"required"`
	Src   resource.Location `json:"src" doc:"required"`
	Path  resource.Path     `json:"path" doc:"required"`
}

// Declare returns what a node is told.
func (e *Extract) Declare(d Declarer) resource.Resource {
	body := &resource.Extract{Image: d.Image(e.Source, e.Image), Src: string(e.Src), Path: e.Path}
	return resource.Resource{Body: body}
}
