package gate

import (
	"context"
	"fmt"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/compose"
	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/parallel"
	"github.com/outfit/outfit/internal/rootfs"
	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/spec"
)

// stack is one platform of a composed image.
type stack struct {
	manifest v1.Descriptor
	sources  []compose.Source
	warnings []string
}

func (c composer) stack(ctx context.Context, platform image.Platform) (s stack, _ error) {
	var faults document.Faults
	recipe := c.image.Recipe(c.image.Variant, platform, &faults)
	if err := faults.Err(); err != nil {
		return s, err
	}
	building := compose.NewImage(platform, c.created)
	var deliveries []delivery
	var base *rootfs.Tree
	if err := parallel.All(func() (err error) {
		base, s.sources, err = c.inherit(ctx, recipe, building)
		return err
	}, func() error {
		deliveries = parallel.Map(recipe.Copy, parallelInputs, func(entry spec.Copy) delivery { return c.collect(ctx, entry, platform) })
		return nil
	}); err != nil {
		return s, err
	}
	planner := compose.NewPlanner(base)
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
func (c composer) inherit(ctx context.Context, recipe spec.Recipe, building *compose.Image) (*rootfs.Tree, []compose.Source, error) {
	in, hasBase := recipe.BaseInput()
	if !hasBase {
		return nil, nil, nil
	}
	base := c.part(ctx, in)
	files, err := c.filesOf(ctx, base, recipe.Platform, true)
	var config []byte
	if err == nil {
		config, err = c.Embedded.Blobs.Read(files.Manifest.Config.Digest, image.MaxConfigBytes)
	}
	if err == nil {
		err = building.Inherit(base.reference, base.entry.Digest, files.Manifest, config)
	}
	if err != nil {
		return nil, nil, at(in, err)
	}
	sources, earlier := make([]compose.Source, len(files.Manifest.Layers)), base.made.provenance.Of(files.Runnable)
	for n := range sources {
		if sources[n] = (compose.Source{Kind: compose.FromBase, From: base.reference, Digest: base.entry.Digest}); earlier != nil {
			sources[n].Via = earlier[n : n+1]
		}
	}
	return files.Tree, sources, nil
}
