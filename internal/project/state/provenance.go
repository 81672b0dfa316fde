package state

import (
	"fmt"

	"github.com/outfit/outfit/internal/node/resource"
)

// Provenance says who made a release, and from what.
type Provenance struct {
	// Commit is the checkout's, and Dirty means that the checkout had other changes than to Outfit's own files.
	Commit string `json:"commit,omitempty"`
	Dirty  bool   `json:"dirty,omitempty"`
	Author string `json:"author,omitempty"`
}

// ShortCommit returns the start of the commit as `git describe --dirty` would mark it, or "".
func (p Provenance) ShortCommit() string {
	if p.Dirty {
		return fmt.Sprintf("%.12s-dirty", p.Commit)
	}
	return fmt.Sprintf("%.12s", p.Commit)
}

// Tags has the tag by which each image's digest was pinned.
type Tags map[resource.Image]string

// Of returns those of some images, or nil if none has one.
func (t Tags) Of(images []resource.Image) Tags {
	var some Tags
	for _, image := range images {
		if t[image] == "" {
			continue
		}
		if some == nil {
			some = Tags{}
		}
		some[image] = t[image]
	}
	return some
}

// Tagged returns a text that names a digest, with its tag if it has one.
func Tagged(text, tag string) string {
	if tag == "" {
		return text
	}
	return fmt.Sprintf("%s (%s)", text, tag)
}
