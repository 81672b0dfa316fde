package agent

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/layer"
)

const mostDifferencesShown = 5

type extract struct {
	*resource.Extract
	key resource.Key
}

func (e extract) observe(_ context.Context, n *node) (plan.Observation, error) {
	found, err := n.host.Look(e.Path)
	if err != nil && !n.aboutToBeFreed(e.Path, false, found) {
		return plan.Observation{}, err
	}
	observation := plan.Observation{Exists: err == nil && found.Kind != host.Nothing}
	entry := n.record.Entries[e.key]
	if entry == nil {
		return observation, nil
	}
	for _, p := range slices.Sorted(maps.Keys(entry.Placed)) {
		compared, err := n.compare(p, wantedOf(entry.Placed[p]), "")
		if err != nil {
			return observation, err
		}
		for _, difference := range compared.Differences {
			observation.Differences = append(observation.Differences, fmt.Sprintf("%s: %s", p, difference))
		}
	}
	if more := len(observation.Differences) - mostDifferencesShown; more > 1 {
		observation.Differences = append(observation.Differences[:mostDifferencesShown], fmt.Sprintf("and %d more", more))
	}
	return observation, nil
}

func (e extract) apply(ctx context.Context, w *work, _ plan.Step) error {
	x := w.extractions[e.key]
	if err := w.replacePlaced(e.key, x.placed); err != nil {
		return err
	}
	if err := w.makeParents(e.Path); err != nil {
		return err
	}
	var leaves []resource.Path
	for _, p := range slices.Sorted(maps.Keys(x.placed)) {
		if x.placed[p].Kind != host.Folder {
			leaves = append(leaves, p)
		} else if err := w.makeFolder(p, x.placed[p].Mode, host.Unchanged); err != nil {
			return err
		}
	}
	if err := w.claim(false, leaves...); err != nil {
		return err
	}
	stale := map[resource.Path]bool{}
	for _, p := range leaves {
		compared, err := w.compare(p, wantedOf(x.placed[p]), "")
		if stale[p] = len(compared.Differences) > 0; err == nil && stale[p] && x.placed[p].Kind == host.Link {
			err = w.host.WriteLink(p, x.placed[p].Target, host.Unchanged)
		}
		if err != nil {
			return err
		}
	}
	return w.writeExtracted(ctx, x, stale)
}

// replacePlaced releases what an entry no longer writes, and then records what it will.
func (w *work) replacePlaced(key resource.Key, next map[resource.Path]journal.Placed) error {
	var gone []resource.Path
	for p, before := range w.record.Entries[key].Placed {
		if after, stays := next[p]; !stays || (after.Kind == host.Folder) != (before.Kind == host.Folder) {
			gone = append(gone, p)
		}
	}
	if err := w.release(key, gone...); err != nil {
		return err
	}
	return w.amend(key, func(e *journal.Entry) { e.Placed = next })
}

// writeExtracted reads only the layers that hold a stale file.
func (w *work) writeExtracted(ctx context.Context, x *extraction, stale map[resource.Path]bool) error {
	needed := map[int]bool{}
	for origin, paths := range x.files {
		needed[origin.Layer] = needed[origin.Layer] || slices.ContainsFunc(paths, func(p resource.Path) bool { return stale[p] })
	}
	for current, described := range x.layers {
		if !needed[current] {
			continue
		}
		err := w.blobs.Use(described.Digest, func(stream io.Reader) error {
			_, err := layer.ReadLayer(stream, func(index int, _ layer.Entry, _ int64, content io.Reader) error {
				paths := slices.Clone(x.files[layer.Origin{Layer: current, Index: index}])
				paths = slices.DeleteFunc(paths, func(p resource.Path) bool { return !stale[p] })
				return cmp.Or(context.Cause(ctx), w.writeCopies(x, paths, content))
			})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// writeCopies checks content against the digest from Prepare before any of it is in place.
func (w *work) writeCopies(x *extraction, paths []resource.Path, content io.Reader) error {
	for i, p := range paths {
		write := func(content io.Reader) error {
			return w.host.WriteFile(p, blob.Verify(content, x.placed[p].Digest, blob.UnknownSize), x.placed[p].Mode, host.Unchanged)
		}
		var err error
		if i == 0 {
			err = write(content)
		} else {
			err = w.host.Read(paths[0], write)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e extract) remove(_ context.Context, w *work) error {
	return w.release(e.key, append(slices.Collect(maps.Keys(w.record.Entries[e.key].Placed)), e.Path)...)
}
