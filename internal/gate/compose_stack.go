package gate

import (
	"context"
	"fmt"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
)

// stack is one platform of a composed image.
type stack struct {
	manifest v1.Descriptor
	sources  []layers.Source
	warnings []string
}

func (c composer) stack(ctx context.Context, platform oci.Platform) (s stack, _ error) {
	var faults yamldoc.Faults
	recipe := c.image.Recipe(c.image.Variant, platform, &faults)
	if err := faults.Err(); err != nil {
		return s, err
	}
	building := layers.NewImage(platform, c.created)
	var deliveries []delivery
	var base *layer.Tree
	if err := parallel.All(func() (err error) {
		base, s.sources, err = c.inherit(ctx, recipe, building)
		return err
	}, func() error {
		deliveries = parallel.Map(recipe.Copy, parallelInputs, func(entry spec.Copy) delivery { return c.collect(ctx, entry, platform) })
		return nil
	}); err != nil {
		return s, err
	}
	planner := layers.NewPlanner(base)
	planner.Guarded = func(name string) bool { return scan.Vouches(base, name) }
	sources, err := c.addLayers(ctx, recipe, planner, deliveries, building)
	if err != nil {
		return s, err
	}
	s.sources = append(s.sources, sources...)
	s.manifest, err = building.Write(c.Embedded.Blobs.Create, recipe.Config)
	for name, target := range recipe.Links {
		if planner.Dangles(name) {
			s.warnings = append(s.warnings, fmt.Sprintf("the link %s leads to %s, which the image doesn't have", name, target))
		}
	}
	return s, err
}

// inherit starts an image from its base, whose layers it brings into the embedded store.
func (c composer) inherit(ctx context.Context, recipe spec.Recipe, building *layers.Image) (*layer.Tree, []layers.Source, error) {
	in, hasBase := recipe.BaseInput()
	if !hasBase {
		return nil, nil, nil
	}
	base := c.part(ctx, in)
	files, err := c.filesOf(ctx, base, recipe.Platform, true)
	var config []byte
	if err == nil {
		config, err = c.Embedded.Blobs.Read(files.Manifest.Config.Digest, oci.MaxConfigBytes)
	}
	if err == nil {
		err = building.Inherit(base.reference, base.entry.Digest, files.Manifest, config)
	}
	if err != nil {
		return nil, nil, at(in, err)
	}
	sources, earlier := make([]layers.Source, len(files.Manifest.Layers)), base.made.provenance.Of(files.Runnable)
	for n := range sources {
		if sources[n] = (layers.Source{Kind: layers.FromBase, From: base.reference, Digest: base.entry.Digest}); earlier != nil {
			sources[n].Via = earlier[n : n+1]
		}
	}
	return files.Tree, sources, nil
}
