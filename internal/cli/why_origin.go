package cli

import (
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

// isCalled reports whether a user's name means the known image, which the project may no longer have.
func isCalled(f *fleet.Fleet, known, name string) bool {
	if known == name || oci.RepositoryOf(known) == name {
		return true
	}
	if oci.RepositoryOf(name) != known {
		return false
	}
	_, err := f.Project.ImageNamed(name) // with its tag
	return err == nil
}

// findImage takes a name, or the start of a digest.
func findImage(ctx context.Context, f *fleet.Fleet, name string) ([]inventory.ImageUsage, error) {
	byDigest := strings.HasPrefix(name, "sha256:")
	matches := func(i resource.Image) bool {
		return isCalled(f, i.Name, name) || byDigest && strings.HasPrefix(i.Digest.String(), name)
	}
	// A composed image has no digest until it is judged.
	mayMatch := func(i resource.Image) bool { return matches(i) || byDigest && i.Digest == "" }
	images, err := inventory.ListImages(ctx, f, mayMatch)
	images = slices.DeleteFunc(images, func(image inventory.ImageUsage) bool {
		return !matches(resource.Image{Name: image.Name, Digest: image.Digest})
	})
	if err == nil && len(images) == 0 {
		err = fault.Invalid.Errorf("neither the project nor a kept release has the image %q%s", name, text.Suggest(name, inventory.ImageNames(f)))
	}
	return images, err
}

func (a *app) whyImage(ctx context.Context, f *fleet.Fleet, name string) error {
	images, err := findImage(ctx, f, name)
	if err != nil {
		return err
	}
	report := &imagesReport{Unjudged: []imageAnswer{}}
	var errs []error
	for _, s := range images {
		found := imageAnswerOf(s)
		found.Layers, err = s.Layers(ctx)
		if err != nil {
			errs = append(errs, fmt.Errorf("the layers of %s can't be traced: %w", answerName(found), err))
		}
		report.Images = append(report.Images, found)
		a.print(answerText(found) + layersText(found.Layers))
	}
	a.report = report
	return errors.Join(errs...)
}

func (a *app) whyFile(ctx context.Context, f *fleet.Fleet, name, path string) error {
	images, err := findImage(ctx, f, name)
	if err != nil {
		return err
	}
	report := &imagesReport{Images: []imageAnswer{}, Unjudged: []imageAnswer{}}
	var errs []error
	for _, s := range images {
		found := imageAnswerOf(s)
		found.Files, err = s.Trace(ctx, path)
		if err != nil {
			report.Unjudged = append(report.Unjudged, found)
			errs = append(errs, fmt.Errorf("there is no telling whether %s has it: %w", answerName(found), err))
		} else if len(found.Files) > 0 {
			report.Images = append(report.Images, found)
			a.print(answerName(found) + "\n" + filesText(found.Files))
		}
	}
	a.report = report
	if len(report.Images)+len(errs) == 0 {
		return fault.Invalid.Errorf("%s has no %s", name, path)
	}
	return errors.Join(errs...)
}

func layersText(all []build.Layer) string {
	var out strings.Builder
	for _, layer := range all {
		if layer.Number == 1 {
			fmt.Fprintf(&out, "  %s\n", layer.Platform)
		}
		fmt.Fprintf(&out, "    %2d  %.19s  %8s  ", layer.Number, layer.Digest, units.HumanSize(float64(layer.Size)))
		out.WriteString(sourceText(layer.Source, "          ", false))
	}
	return out.String()
}

func filesText(files []build.File) string {
	var out strings.Builder
	for n, file := range files {
		if n == 0 || files[n-1].Layer.Platform != file.Layer.Platform {
			fmt.Fprintf(&out, "  %s\n", file.Layer.Platform)
		}
		what := "a " + file.Type
		if file.Target != "" {
			what += " to " + file.Target
		}
		fmt.Fprintf(&out, "    %s is %s, in layer %d (%.19s)\n", file.Path, what, file.Layer.Number, file.Layer.Digest)
		source := file.Layer.Source
		source.Dest = ""
		out.WriteString("      " + sourceText(source, "        ", true))
	}
	return out.String()
}

// sourceText says where a layer or a file came from, with a further line for each step back.
func sourceText(s layers.Source, indent string, ofFile bool) string {
	lines := strings.TrimSpace(s.Dest+" "+originText(s)) + "\n"
	verb := "which has "
	if ofFile && len(s.Via) > 1 {
		verb = "which may have "
	}
	for _, via := range s.Via {
		lines += indent + verb + sourceText(via, indent+"  ", ofFile)
	}
	return lines
}

func originText(s layers.Source) string {
	from := s.From
	if !strings.HasSuffix(from, s.Digest.String()) {
		from += "@" + s.Digest.String()
	}
	if s.Src != "" {
		from = s.Src + " in " + from
	}
	switch s.Kind {
	case layers.FromBase:
		return "from the base " + from
	case layers.FromLocal:
		return "from the local " + from
	case layers.FromDockerfile:
		return "from its Dockerfile"
	case layers.FromLinks:
		return "from links"
	default:
		return "from " + strings.TrimPrefix(from, "@")
	}
}
