package gate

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
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// parallelInputs is how many platforms of one image, and inputs of one platform, go at once.
const parallelInputs = 4

// composition is a composed image in the embedded store.
type composition struct {
	digest digest.Digest
	// recipe is the digest of its definition and its pins.
	recipe digest.Digest
	// files has the digest of each local input.
	files map[string]digest.Digest
	// attached is its provenance. It is nil for an image that a bundle brought, which has its own.
	attached   *oci.Attachment
	provenance layers.Provenance
	// unsigned says which of the project's images in it lacks a required signature.
	unsigned string
	warnings []string
}

// composer makes one image.
type composer struct {
	*Gate
	pins    Pins
	image   project.Image
	created time.Time
}

// composed makes an image once in a run, however many others are composed from it.
func (g *Gate) composed(ctx context.Context, pins Pins, i project.Image) (composition, error) {
	return g.compositions.Get(i.Origin, func() (made composition, err error) {
		c := composer{Gate: g, pins: pins, image: i}
		if c.created, err = sourceDate(); err != nil {
			return made, err
		}
		if made.recipe, made.unsigned, err = c.recipe(ctx); err != nil {
			return made, err
		}
		taken, edited := c.takeFromBundle(&made)
		if taken {
			return made, nil
		} else if err = pins.Unresolved[i.Origin]; err == nil {
			err = c.compose(ctx, &made)
		}
		if err != nil && edited != "" {
			err = fmt.Errorf("%w; the image that a bundle brought can't stand in, because %s has changed", err, edited)
		}
		return made, err
	})
}

// recipe covers all that the image is made from, other than local files.
func (c composer) recipe(ctx context.Context) (_ digest.Digest, unsigned string, _ error) {
	text := c.image.Source.Flat()
	if pinned := c.pins.Lock.Images[c.image.Origin].Inputs; len(pinned)+len(c.image.Variant.Values) > 0 {
		text += fmt.Sprint(c.image.Variant, pinned)
	}
	own := c.project.Parts(c.image)
	for n, opened := range parallel.Map(own, parallelInputs, func(i project.Image) *part { return c.ownPart(ctx, c.pins, i) }) {
		if opened.err != nil {
			return "", "", fmt.Errorf("it is composed from %s: %w", own[n].Name, opened.err)
		}
		text, unsigned = text+" "+opened.entry.Digest.String(), cmp.Or(unsigned, opened.unsigned)
	}
	return digest.FromString(text), unsigned, nil
}

func (c composer) compose(ctx context.Context, made *composition) error {
	platforms, err := c.platformsOf(c.image, func(i project.Image, base spec.Input) *part {
		return composer{c.Gate, c.pins, i, c.created}.part(ctx, base)
	})
	if err != nil {
		return err
	}
	matrix := map[string]string{}
	for key, value := range c.image.Variant.Values {
		matrix[string(key)] = value
	}
	made.provenance, made.files = layers.NewProvenance(matrix, c.created), map[string]digest.Digest{}
	var manifests []v1.Descriptor
	stacks, errs := parallel.Try(platforms, parallelInputs, func(platform oci.Platform) (stack, error) { return c.stack(ctx, platform) })
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	for _, s := range stacks {
		manifests, made.provenance.Layers[oci.PlatformOf(*s.manifest.Platform).String()] = append(manifests, s.manifest), s.sources
		made.warnings = slices.Compact(slices.Sorted(slices.Values(append(made.warnings, s.warnings...))))
		for _, source := range s.sources {
			if source.Kind == layers.FromLocal {
				made.files[source.From] = source.Digest
			}
		}
	}
	root, err := layers.Join(c.Embedded.Blobs.Create, manifests)
	if err != nil {
		return err
	}
	attached, err := made.provenance.Attach(c.Embedded.Blobs.Create, c.image.Origin, root)
	made.digest, made.attached = root.Digest, &attached
	return err
}

// platformsOf returns those that an image lists, or else its base's. It composes nothing.
func (g *Gate) platformsOf(i project.Image, open func(project.Image, spec.Input) *part) ([]oci.Platform, error) {
	if len(i.Platforms) > 0 {
		return i.Platforms, nil
	}
	here := oci.Linux(runtime.GOARCH)
	base, hasBase := i.Recipe(i.Variant, here, new(yamldoc.Faults)).BaseInput() // Load has reported those
	if !hasBase {
		return []oci.Platform{here}, nil
	} else if base.Image.Transport == oci.Project {
		if own, err := g.project.ImageAt(base.Image, base.At); err != nil {
			return nil, err
		} else if own.From == nil {
			return g.platformsOf(own, open)
		}
	}
	opened := open(i, base)
	if opened.err != nil {
		return nil, at(base, opened.err)
	}
	var platforms []oci.Platform
	for _, p := range opened.platforms {
		if p.Platform.OS == here.OS && !slices.ContainsFunc(platforms, p.Platform.Is) {
			platforms = append(platforms, p.Platform)
		}
	}
	if len(platforms) == 0 {
		return nil, at(base, fault.Invalid.Errorf("it has no Linux platform"))
	}
	return platforms, nil
}

// at names the input that an error is about. One that only the project's files can mend is a fault in them.
func at(in spec.Input, err error) error {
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

func sourceDate() (time.Time, error) {
	written := cmp.Or(os.Getenv("SOURCE_DATE_EPOCH"), "0")
	seconds, err := strconv.ParseUint(written, 10, 33)
	if err != nil {
		return time.Time{}, fault.Invalid.Errorf("SOURCE_DATE_EPOCH is %q, which is not a number of seconds", written)
	}
	return time.Unix(int64(seconds), 0), nil
}
