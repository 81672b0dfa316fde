package handlers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci/layer"
)

func init() {
	register(func(body *resource.Extract, r resource.Resource) Handler {
		return &extract{Extract: body, key: r.Key()}
	})
}

const mostDifferencesShown = 5

type extract struct {
	*resource.Extract
	key resource.Key
	// tree is set by Prepare.
	tree *extractedTree
}

func (e *extract) Observe(_ context.Context, node machine.Reader) (plan.Observation, error) {
	found, err := node.Lstat(e.Path)
	if err != nil && !node.WillBeFreed(e.Path, false, found) {
		return plan.Observation{}, err
	}
	observation := plan.Observation{Exists: err == nil && found.Kind != machine.Nothing}
	placed := node.Entry(e.key).Placed
	for _, p := range slices.Sorted(maps.Keys(placed)) {
		compared, err := compare(node, p, wantedOf(placed[p]))
		if err != nil {
			return observation, err
		}
		observation.Differences = append(observation.Differences, atPath(p, compared.Differences)...)
	}
	if more := len(observation.Differences) - mostDifferencesShown; more > 1 {
		observation.Differences = append(observation.Differences[:mostDifferencesShown], fmt.Sprintf("and %d more", more))
	}
	return observation, nil
}

func (e *extract) Apply(ctx context.Context, node machine.Writer, _ plan.Step) error {
	if err := node.Place(e.tree.placed); err != nil {
		return err
	}
	stale := map[resource.Path]bool{}
	for _, p := range slices.Sorted(maps.Keys(e.tree.placed)) {
		placed := e.tree.placed[p]
		if placed.Kind == machine.Folder {
			continue
		}
		compared, err := compare(node, p, wantedOf(placed))
		if err != nil {
			return err
		}
		stale[p] = len(compared.Differences) > 0
		if stale[p] && placed.Kind == machine.Link {
			if err := node.WriteLink(p, placed.Target); err != nil {
				return err
			}
		}
	}
	return e.writeFiles(ctx, node, stale)
}

// writeFiles reads only the layers that hold a stale file.
func (e *extract) writeFiles(ctx context.Context, node machine.Writer, stale map[resource.Path]bool) error {
	toWrite := map[layer.Origin][]resource.Path{}
	neededLayers := map[int]bool{}
	for origin, paths := range e.tree.files {
		for _, p := range paths {
			if stale[p] {
				toWrite[origin] = append(toWrite[origin], p)
				neededLayers[origin.Layer] = true
			}
		}
	}
	for _, number := range slices.Sorted(maps.Keys(neededLayers)) {
		write := func(index int, _ layer.Entry, _ int64, content io.Reader) error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			return e.writeCopies(node, toWrite[layer.Origin{Layer: number, Index: index}], content)
		}
		err := node.ReadBlob(e.tree.layers[number].Digest, func(stream io.Reader) error {
			_, err := layer.ReadLayer(stream, write)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// writeCopies checks content against the digest from Prepare before any of it is in place.
func (e *extract) writeCopies(node machine.Writer, paths []resource.Path, content io.Reader) error {
	for i, p := range paths {
		placed := e.tree.placed[p]
		write := func(content io.Reader) error {
			return node.WriteFile(p, &verifiedReader{content, placed.Digest.Verifier(), p}, placed.Mode, machine.Unchanged)
		}
		var err error
		if i == 0 {
			err = write(content)
		} else {
			err = node.Read(paths[0], write)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// verifiedReader ends with an error in place of EOF if what it read has another digest.
type verifiedReader struct {
	from     io.Reader
	verifier digest.Verifier
	path     resource.Path
}

func (v *verifiedReader) Read(buffer []byte) (int, error) {
	n, err := v.from.Read(buffer)
	_, _ = v.verifier.Write(buffer[:n]) // a hash can't fail
	if errors.Is(err, io.EOF) && !v.verifier.Verified() {
		return n, fmt.Errorf("the content for %s is not the image's", v.path)
	}
	return n, err
}

func (e *extract) Remove(_ context.Context, node machine.Writer) error {
	paths := slices.Collect(maps.Keys(node.Entry(e.key).Placed))
	return node.Restore(append(paths, e.Path)...)
}
