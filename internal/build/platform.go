package build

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

// platformImage is one platform of a composed image.
type platformImage struct {
	manifest v1.Descriptor
	// sources has one for each layer.
	sources  []layers.Source
	warnings []string
}

func (c composer) composePlatform(ctx context.Context, platform oci.Platform) (built platformImage, _ error) {
	var faults yamldoc.Faults
	recipe := c.image.Recipe(c.image.Variant, platform, &faults)
	if err := faults.Err(); err != nil {
		return built, err
	}
	building := layers.NewImage(platform, c.created)
	var inputs []copyInput
	var inputErrs []error
	var base *layer.Tree
	err := parallel.All(func() (err error) {
		base, built.sources, err = c.inherit(ctx, recipe, building)
		return err
	}, func() error {
		inputs, inputErrs = parallel.Try(recipe.Copy, parallelInputs, func(entry spec.Copy) (copyInput, error) {
			return c.readInput(ctx, entry, platform)
		})
		return nil
	})
	if err != nil {
		return built, err
	}
	planner := layers.NewPlanner(base)
	planner.Guarded = func(name string) bool { return scan.AffectsPackageList(base, name) }
	planned, err := planLayers(recipe, planner, inputs, inputErrs)
	if err != nil {
		return built, err
	}
	sources, err := c.addLayers(ctx, planned, platform, building)
	if err != nil {
		return built, err
	}
	built.sources = append(built.sources, sources...)
	for name, target := range recipe.Links {
		if planner.Dangles(name) {
			built.warnings = append(built.warnings, fmt.Sprintf("the link %s leads to %s, which the image doesn't have", name, target))
		}
	}
	built.manifest, err = building.Write(c.blobs().Create, recipe.Config)
	return built, err
}

// inherit starts an image from its base, if it has one, and brings the base's layers into the embedded store.
func (c composer) inherit(ctx context.Context, recipe spec.Recipe, building *layers.Image) (*layer.Tree, []layers.Source, error) {
	in, hasBase := recipe.BaseInput()
	if !hasBase {
		return nil, nil, nil
	}
	base, err := c.part(ctx, in)
	if err != nil {
		return nil, nil, InputError(in, err)
	}
	files, err := c.filesystemOf(ctx, base, recipe.Platform, true)
	if err != nil {
		return nil, nil, InputError(in, err)
	}
	config, err := c.blobs().Read(files.Manifest.Config.Digest, oci.MaxConfigBytes)
	if err != nil {
		return nil, nil, InputError(in, err)
	}
	if err := building.Inherit(base.Reference, base.Digest, files.Manifest, config); err != nil {
		return nil, nil, InputError(in, err)
	}
	earlier := base.provenance.Of(files.Runnable)
	sources := make([]layers.Source, len(files.Manifest.Layers))
	for n := range sources {
		sources[n] = layers.Source{Kind: layers.FromBase, From: base.Reference, Digest: base.Digest}
		if earlier != nil {
			sources[n].Via = earlier[n : n+1]
		}
	}
	return files.tree, sources, nil
}
