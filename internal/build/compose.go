package build

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// parallelInputs is how many platforms of one image, and inputs of one platform, go at once.
const parallelInputs = 4

// composer makes one image.
type composer struct {
	*Builder
	image   project.Image
	created time.Time
}

func (b *Builder) blobs() blob.Folder { return b.Copier.Local.Blobs }

// composeOnce makes an image once, however many others are composed from it.
func (b *Builder) composeOnce(ctx context.Context, i project.Image) (Composition, error) {
	return b.compositions.Get(i.Origin, func() (Composition, error) {
		created, err := SourceDate()
		if err != nil {
			return Composition{}, err
		}
		return composer{Builder: b, image: i, created: created}.composeOrImport(ctx)
	})
}

func (c composer) composeOrImport(ctx context.Context) (Composition, error) {
	recipe, unsignedPart, err := c.recipe(ctx)
	if err != nil {
		return Composition{}, err
	}
	made, edited := c.fromBundle(recipe)
	if made.digest == "" {
		made, err = c.compose(ctx)
	}
	if err != nil && edited != "" {
		err = fmt.Errorf("%w; the image that a bundle brought can't stand in, because %s has changed", err, edited)
	}
	made.Recipe = recipe
	made.UnsignedPart = unsignedPart
	return made, err
}

// recipe covers all that the image is made from, other than local files.
func (c composer) recipe(ctx context.Context) (_ digest.Digest, unsignedPart string, _ error) {
	text := c.image.Source.Flat()
	pinned := c.pins.Lock.Images[c.image.Origin].Inputs
	if len(pinned)+len(c.image.Variant.Values) > 0 {
		text += fmt.Sprint(c.image.Variant, pinned)
	}
	declared := c.catalog.Parts(c.image)
	parts, errs := parallel.Try(declared, parallelInputs, func(i project.Image) (Image, error) { return c.buildPart(ctx, i) })
	for n, part := range parts {
		if errs[n] != nil {
			return "", "", fmt.Errorf("it is composed from %s: %w", declared[n].Name, errs[n])
		}
		text += " " + part.Digest.String()
		unsignedPart = cmp.Or(unsignedPart, part.UnsignedPart)
	}
	return digest.FromString(text), unsignedPart, nil
}

func (c composer) compose(ctx context.Context) (Composition, error) {
	if err := c.pins.Unresolved[c.image.Origin]; err != nil {
		return Composition{}, err
	}
	platforms, err := PlatformsOf(c.catalog, c.image, func(based project.Image, base spec.Input) ([]oci.Runnable, error) {
		opened, err := composer{c.Builder, based, c.created}.part(ctx, base)
		return opened.Platforms, err
	})
	if err != nil {
		return Composition{}, err
	}
	built, errs := parallel.Try(platforms, parallelInputs, func(platform oci.Platform) (platformImage, error) {
		return c.composePlatform(ctx, platform)
	})
	if err := cmp.Or(errs...); err != nil {
		return Composition{}, err
	}
	return c.join(built)
}

// join writes the image's root and its provenance.
func (c composer) join(built []platformImage) (Composition, error) {
	matrix := map[string]string{}
	for key, value := range c.image.Variant.Values {
		matrix[string(key)] = value
	}
	made := Composition{provenance: layers.NewProvenance(matrix, c.created), Files: map[string]digest.Digest{}}
	var manifests []v1.Descriptor
	for _, p := range built {
		manifests = append(manifests, p.manifest)
		made.provenance.Layers[oci.StatedPlatform(p.manifest).String()] = p.sources
		made.Warnings = append(made.Warnings, p.warnings...)
		for _, source := range p.sources {
			if source.Kind == layers.FromLocal {
				made.Files[source.From] = source.Digest
			}
		}
	}
	slices.Sort(made.Warnings)
	made.Warnings = slices.Compact(made.Warnings)
	root, err := layers.Join(c.blobs().Create, manifests)
	if err != nil {
		return Composition{}, err
	}
	attachment, err := made.provenance.Attach(c.blobs().Create, c.image.Origin, root)
	made.digest = root.Digest
	made.attachment = &attachment
	return made, err
}

// OpenBase returns the Linux platforms of an image's base, which isn't itself composed.
type OpenBase func(based project.Image, base spec.Input) ([]oci.Runnable, error)

// PlatformsOf returns the platforms that an image is composed for: those that it lists, or else its base's.
// They never depend on the nodes, because the image's digest depends on them.
func PlatformsOf(catalog Catalog, i project.Image, open OpenBase) ([]oci.Platform, error) {
	if len(i.Platforms) > 0 {
		return i.Platforms, nil
	}
	here := oci.Linux(runtime.GOARCH)
	base, hasBase := recipeOf(i, here).BaseInput()
	if !hasBase {
		return []oci.Platform{here}, nil
	}
	if base.Image.Transport == oci.Project {
		own, err := catalog.ImageAt(base.Image, base.At)
		if err != nil {
			return nil, err
		}
		if own.IsComposed() {
			return PlatformsOf(catalog, own, open)
		}
	}
	offered, err := open(i, base)
	if err != nil {
		return nil, InputError(base, err)
	}
	var platforms []oci.Platform
	for _, p := range offered {
		if p.Platform.OS == here.OS && !slices.ContainsFunc(platforms, p.Platform.Is) {
			platforms = append(platforms, p.Platform)
		}
	}
	if len(platforms) == 0 {
		return nil, InputError(base, fault.Invalid.Errorf("it has no Linux platform"))
	}
	return platforms, nil
}

// recipeOf passes over faults, which loading the project or composing the image reports.
func recipeOf(i project.Image, platform oci.Platform) spec.Recipe {
	return i.Recipe(i.Variant, platform, new(yamldoc.Faults))
}

// InputError names the input that an error is about. One that only the project's files can mend is a fault in them.
func InputError(in spec.Input, err error) error {
	subject := "copying " + spec.DownloadURL(in.String()).Public()
	if in.IsBase {
		subject = "the base " + in.String()
	}
	if fault.KindOf(err) != fault.Invalid {
		return fmt.Errorf("%s: %s: %w", in.At, subject, err)
	}
	var faults yamldoc.Faults
	faults.Addf(in.At, "%s: %v", subject, err)
	return faults.Err()
}

// invalid marks an error as one that only the project's files can mend.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return fault.Invalid.Errorf("%w", err)
}

// SourceDate returns the time that composed images are dated.
func SourceDate() (time.Time, error) {
	written := cmp.Or(os.Getenv("SOURCE_DATE_EPOCH"), "0")
	seconds, err := strconv.ParseUint(written, 10, 33)
	if err != nil {
		return time.Time{}, fault.Invalid.Errorf("SOURCE_DATE_EPOCH is %q, which is not a number of seconds", written)
	}
	return time.Unix(int64(seconds), 0), nil
}
