package build

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
)

// layerPrefix starts the memo's key for a layer that has been made.
const layerPrefix = "layer "

// plannedLayer is a copy entry's layer, or that of the links.
type plannedLayer struct {
	layers.Layer
	input copyInput
	// entry is nil for the links.
	entry *spec.Copy
}

type writtenLayer struct {
	layers.Written
	annotations map[string]string
}

// planLayers plans them in turn, since each may land in the one before.
func planLayers(recipe spec.Recipe, planner *layers.Planner, inputs []copyInput, inputErrs []error) ([]plannedLayer, error) {
	var planned []plannedLayer
	for n, entry := range recipe.Copy {
		if inputErrs[n] != nil {
			return nil, InputError(entry.Input(), inputErrs[n])
		}
		copied, err := planner.Copy(entry, inputs[n].files)
		if err != nil {
			return nil, InputError(entry.Input(), invalid(err))
		}
		planned = append(planned, plannedLayer{Layer: copied, input: inputs[n], entry: &entry})
	}
	if len(recipe.Links) == 0 {
		return planned, nil
	}
	links, wrong, err := planner.Link(recipe.Links)
	if err != nil {
		var faults yamldoc.Faults
		faults.Addf(recipe.Source.Get("links").Where(string(wrong)), "the link %s: %v", wrong, err)
		return nil, faults.Err()
	}
	return append(planned, plannedLayer{Layer: links, input: copyInput{source: layers.Source{Kind: layers.FromLinks}}}), nil
}

// addLayers makes the layers at once, adds them in order, and returns their sources.
func (c composer) addLayers(ctx context.Context, planned []plannedLayer, platform oci.Platform, to *layers.Image) ([]layers.Source, error) {
	written, errs := parallel.Try(planned, parallelInputs, func(l plannedLayer) (writtenLayer, error) {
		made, err := c.makeLayer(ctx, l, platform)
		if err != nil && l.entry != nil {
			err = InputError(l.entry.Input(), err)
		}
		return made, err
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	var sources []layers.Source
	for n, l := range planned {
		to.Add(written[n].Written, l.Purpose, written[n].annotations)
		sources = append(sources, l.source())
	}
	return sources, nil
}

func (c composer) makeLayer(ctx context.Context, l plannedLayer, platform oci.Platform) (made writtenLayer, err error) {
	made.Written, err = c.write(l.Layer)
	if err != nil {
		return made, err
	}
	if err := made.Suits(platform); err != nil {
		return made, invalid(err)
	}
	if l.input.donor != nil {
		made.annotations, err = c.packageAnnotations(ctx, l.input.donor, l.Donated)
	}
	return made, err
}

// source completes the input's with what planning has found.
func (l plannedLayer) source() layers.Source {
	source := l.input.source
	source.Dest = l.Dest
	used := map[int]bool{}
	for origin := range l.Donated {
		used[origin.Layer] = true
	}
	for n, earlier := range l.input.earlier {
		if used[n] {
			source.Via = append(source.Via, earlier)
		}
	}
	return source
}

// write makes each distinct layer once, and not at all if an earlier run has.
func (c composer) write(layer layers.Layer) (layers.Written, error) {
	key := layerPrefix + layer.Key(c.created)
	return c.layers.Get(key, func() (layers.Written, error) {
		earlier := rememberedLayer(c.Copier.Memo, key)
		if c.blobs().Has(earlier.Descriptor) && !c.Copier.Recheck {
			return earlier, nil
		}
		written, err := layer.Write(c.blobs().Create, c.created)
		if err != nil {
			return written, err
		}
		remembered, _ := json.Marshal(written) // it is text and numbers
		return written, c.Copier.Memo.Set(key, string(remembered))
	})
}

func rememberedLayer(memo *kvcache.Cache, key string) (written layers.Written) {
	_ = json.Unmarshal([]byte(memo.Get(key)), &written) // with none, it names no blob
	return written
}

// RememberedLayers returns the digest of each layer that a memo says was made, by its key there.
func RememberedLayers(memo *kvcache.Cache) map[string]digest.Digest {
	made := map[string]digest.Digest{}
	for _, key := range memo.Keys(layerPrefix) {
		made[layerPrefix+key] = rememberedLayer(memo, layerPrefix+key).Descriptor.Digest
	}
	return made
}

// packageAnnotations record which of a donor's packages own the files that a layer takes from it, so that they are judged.
func (c composer) packageAnnotations(ctx context.Context, from *donor, dests map[layer.Origin]string) (map[string]string, error) {
	const none = "{}"
	var given strings.Builder
	for _, origin := range slices.SortedFunc(maps.Keys(dests), layer.Origin.Compare) {
		fmt.Fprintf(&given, "%d %q\n", origin, dests[origin])
	}
	key := fmt.Sprintf("charges %d %s %s", scan.IndexerVersion, digest.FromString(given.String()).Encoded(), from.Descriptor.Digest)
	packages, err := c.packages.Get(key, func() (string, error) {
		if remembered := c.Copier.Memo.Get(key); remembered != "" {
			return remembered, nil
		}
		found, err := from.owners(ctx, dests)
		if err != nil {
			return "", err
		}
		text := cmp.Or(found, none)
		return text, c.Copier.Memo.Set(key, text)
	})
	if err != nil || packages == none {
		return nil, err
	}
	return map[string]string{scan.PackagesAnnotation: packages}, nil
}
