package rollout

import (
	"bytes"
	"errors"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// keepLargeFiles copies the files that the state knows only by their digests to the cache, for a
// rollback of a node that has lost them. A private file's digest is sealed, so it stays on its nodes alone.
func (a *applier) keepLargeFiles() {
	if a.release == nil {
		return
	}
	needed := map[digest.Digest]bool{}
	for _, module := range a.next.Modules {
		for _, id := range module.Blobs {
			needed[id] = true
		}
	}
	cache := a.fleet.Project.LargeFiles()
	_, err := cache.Retain(needed)
	for _, n := range a.runs {
		for id, content := range n.declared.Blobs {
			blob := v1.Descriptor{Digest: id, Size: int64(len(content))}
			if needed[id] && !cache.Has(blob) {
				err = errors.Join(err, cache.Put(blob, bytes.NewReader(content)))
			}
		}
	}
	if err != nil {
		a.fleet.Progress.Warn("only the nodes keep this release's large files for a rollback: " + err.Error())
	}
}
