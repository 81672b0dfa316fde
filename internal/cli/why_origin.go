package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

// goesBy reports whether a user's name covers an image, which the project may no longer have.
func goesBy(f *fleet.Fleet, known, name string) bool {
	if known == name || oci.RepositoryOf(known) == name {
		return true
	} else if oci.RepositoryOf(name) != known {
		return false
	}
	_, err := f.Project.ImageNamed(name) // with its tag
	return err == nil
}

// sightImage takes a name, or the start of a digest.
func sightImage(ctx context.Context, f *fleet.Fleet, name string) ([]inventory.ImageUsage, error) {
	byDigest := strings.HasPrefix(name, "sha256:")
	matches := func(i resource.Image) bool {
		return goesBy(f, i.Name, name) || byDigest && strings.HasPrefix(i.Digest.String(), name)
	}
	sightings, err := inventory.ListImages(ctx, f, func(i resource.Image) bool { return matches(i) || byDigest && i.Digest == "" })
	sightings = slices.DeleteFunc(sightings, func(s inventory.ImageUsage) bool { return !matches(resource.Image{Name: s.Name, Digest: s.Digest}) })
	if err == nil && len(sightings) == 0 {
		err = fault.Invalid.Errorf("neither the project nor a kept release has the image %q%s", name, text.Suggest(name, inventory.ImageNames(f)))
	}
	return sightings, err
}

func (a *app) whyImage(ctx context.Context, f *fleet.Fleet, name string) error {
	sightings, err := sightImage(ctx, f, name)
	if err != nil {
		return err
	}
	report := &sightingsReport{Unjudged: []sighted{}}
	var errs []error
	for _, s := range sightings {
		found := sightedOf(s)
		if found.Layers, err = s.Layers(ctx); err != nil {
			errs = append(errs, fmt.Errorf("the layers of %s can't be traced: %w", sightedName(found), err))
		}
		report.Images = append(report.Images, found)
		a.print(sightedText(found) + layersText(found.Layers))
	}
	a.report = report
	return errors.Join(errs...)
}

func (a *app) whyFile(ctx context.Context, f *fleet.Fleet, name, path string) error {
	sightings, err := sightImage(ctx, f, name)
	if err != nil {
		return err
	}
	report := &sightingsReport{Images: []sighted{}, Unjudged: []sighted{}}
	var errs []error
	for _, s := range sightings {
		found := sightedOf(s)
		if found.Files, err = s.Trace(ctx, path); err != nil {
			report.Unjudged, errs = append(report.Unjudged, found), append(errs, fmt.Errorf("there is no telling whether %s has it: %w", sightedName(found), err))
		} else if len(found.Files) > 0 {
			report.Images = append(report.Images, found)
			a.print(sightedName(found) + "\n" + filesText(found.Files))
		}
	}
	if a.report = report; len(report.Images)+len(errs) == 0 {
		return fault.Invalid.Errorf("%s has no %s", name, path)
	}
	return errors.Join(errs...)
}

func layersText(layers []build.Layer) (text string) {
	for _, layer := range layers {
		if layer.Number == 1 {
			text += "  " + layer.Platform + "\n"
		}
		text += fmt.Sprintf("    %2d  %.19s  %8s  %s", layer.Number, layer.Digest, units.HumanSize(float64(layer.Size)), sourceText(layer.Source, "          ", false))
	}
	return text
}

func filesText(files []build.File) (text string) {
	for n, file := range files {
		if n == 0 || files[n-1].Layer.Platform != file.Layer.Platform {
			text += "  " + file.Layer.Platform + "\n"
		}
		what := "a " + file.Type
		if file.Target != "" {
			what += " to " + file.Target
		}
		source := file.Layer.Source
		source.Dest = ""
		text += fmt.Sprintf("    %s is %s, in layer %d (%.19s)\n      %s", file.Path, what, file.Layer.Number, file.Layer.Digest, sourceText(source, "        ", true))
	}
	return text
}

// sourceText starts a further line for each step back.
func sourceText(s layers.Source, indent string, ofFile bool) string {
	from := s.From
	if !strings.HasSuffix(from, s.Digest.String()) {
		from += "@" + s.Digest.String()
	}
	if s.Src != "" {
		from = s.Src + " in " + from
	}
	text := map[layers.Kind]string{layers.FromBase: "from the base " + from, layers.FromLocal: "from the local " + from, layers.FromLinks: "from links"}[s.Kind]
	text = strings.TrimSpace(s.Dest+" "+cmp.Or(text, "from "+strings.TrimPrefix(from, "@"))) + "\n"
	verb := "which has "
	if ofFile && len(s.Via) > 1 {
		verb = "which may have "
	}
	for _, via := range s.Via {
		text += indent + verb + sourceText(via, indent+"  ", ofFile)
	}
	return text
}
