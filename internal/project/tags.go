package project

import (
	"maps"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/state"
)

// Tag returns the one that the image was written with, or "".
func (i Image) Tag() string {
	if i.From != nil {
		return i.From.Tag
	}
	return string(i.Variant.Tag)
}

// Tags returns the tag by which each digest was pinned, as far as the lock and the state tell.
func (p *Project) Tags() state.Tags {
	tags := state.Tags{}
	for _, name := range p.NodeNames() {
		maps.Copy(tags, p.State.Nodes[name].Tags)
	}
	lock, _ := p.ReadLock() // loading has reported its faults
	for name, origin := range p.origins(lock) {
		pinned := lock.Images[origin]
		if source, err := oci.ParseSource(pinned.From); err == nil && source.Tag != "" {
			tags[resource.Image{Name: name, Digest: pinned.Digest}] = source.Tag
		}
	}
	return tags
}
