package spec

import (
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() { registerResource(&resource.File{}, func() Resource { return &File{Mode: 0o644} }) }

// File is a resource of type file.
type File struct {
	Header
	Path     resource.Path `json:"path" doc:"required"`
	Content  string        `json:"content"`
	From     string        `json:"source"`
	Template Template      `json:"template"`
	Mode     resource.Mode `json:"mode"`
	resource.Ownership
	Seed bool `json:"seed"`
}

// Validate checks that the content comes from one place.
func (f *File) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n.Has("content") == n.Has("source") {
		faults.Addf(n.At, "a file needs either content or source")
	} else if n.Has("template") && !n.Has("source") {
		faults.Addf(n.Where("template"), "template goes with source; placeholders in content are always filled")
	}
}

// Declare returns what a node is told.
func (f *File) Declare(d Declarer) resource.Resource {
	return resource.Resource{Body: d.File(f)}
}

// Template says what is done to a source file.
type Template struct {
	// Fill has its placeholders filled, and Go runs it as a Go template too.
	Fill, Go bool
}

// UnmarshalText reads a boolean, or go.
func (t *Template) UnmarshalText(text []byte) error {
	fill, isBoolean := yamldoc.Boolean(string(text))
	t.Go = strings.EqualFold(string(text), "go")
	if !t.Go && !isBoolean {
		return fmt.Errorf("expected true, false or go, found %q", text)
	}
	t.Fill = fill || t.Go
	return nil
}
