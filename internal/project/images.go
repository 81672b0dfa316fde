package project

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/spec"
)

// Image is one of the images that a project or its modules declare: for a matrix, one combination. One that is
// `project:NAME` has the definition of the image that it names.
type Image struct {
	// Name is the image's name at the gate.
	Name string
	// Origin is the name under which the definition was written, and is pinned.
	Origin string
	// Folder is where the definition's relative paths start.
	Folder string
	spec.Image
	Variant spec.Variant
}

// Label returns the tag that the image goes by, if it has one.
func (i Image) Label() string {
	if i.From != nil {
		return i.From.Tag
	}
	return cmp.Or(string(i.Variant.Tag), "latest")
}

// IsComposed reports whether Outfit puts the image together itself. The lock has the digest of any other.
func (i Image) IsComposed() bool { return i.From == nil && i.Build == nil }

// Publications returns where the image is published. An alias isn't published, since it has waivers of its own.
func (i Image) Publications() []spec.Publication {
	if i.Name != i.Origin {
		return nil
	}
	return i.Variant.Publish
}

// GoesBy reports whether a user's name for images covers this one. A matrix's own name covers all its combinations.
func (i Image) GoesBy(name string) bool {
	return name == i.Name || name == oci.RepositoryOf(i.Name) || name == i.Name+":"+i.Label()
}

// Images returns every image, sorted by name.
func (p *Project) Images() []Image {
	return p.resolveImages(new(yamldoc.Faults)) // Validate has reported the faults
}

// ImagesNamed returns the named images.
func (p *Project) ImagesNamed(names []string) ([]Image, error) {
	all := p.Images()
	for _, name := range names {
		if !slices.ContainsFunc(all, func(i Image) bool { return i.GoesBy(name) }) {
			return nil, fault.Invalid.Errorf("there is no image %q%s", name, text.Suggest(name, namesOf(all)))
		}
	}
	return slices.DeleteFunc(all, func(i Image) bool { return !slices.ContainsFunc(names, i.GoesBy) }), nil
}

// ImageNamed is ImagesNamed for a command that takes a single one.
func (p *Project) ImageNamed(name string) (Image, error) {
	found, err := p.ImagesNamed([]string{name})
	if err != nil {
		return Image{}, err
	}
	if len(found) > 1 {
		return Image{}, fault.Invalid.Errorf("%s is a matrix; name one of %s", name, text.Some(namesOf(found)))
	}
	return found[0], nil
}

func namesOf(images []Image) (names []string) {
	for _, i := range images {
		names = append(names, i.Name)
	}
	return names
}

func imagesOf(name, folder string, definition spec.Image) (images []Image) {
	if len(definition.Variants) == 0 {
		return []Image{{Name: name, Origin: name, Folder: folder, Image: definition}}
	}
	for _, v := range definition.Variants {
		tagged := name + v.Suffix()
		images = append(images, Image{Name: tagged, Origin: tagged, Folder: folder, Image: definition, Variant: v})
	}
	return images
}

func (p *Project) resolveImages(faults *yamldoc.Faults) []Image {
	var images []Image
	for name, definition := range p.Spec.Images {
		images = append(images, imagesOf(string(name), p.Folder, definition)...)
		p.checkReplacement(name, definition, faults)
	}
	if backups := p.Spec.Backups; backups != nil && backups.Image.Source != nil {
		images = append(images, imagesOf(resource.ResticImage, p.Folder, backups.Image)...)
	}
	for moduleName, module := range p.Modules {
		for key, definition := range module.Images {
			name := render.ImageName(moduleName, spec.ImageUse(key))
			replaced := p.Spec.Images[spec.GateName(name)].Source != nil
			if !replaced {
				images = append(images, imagesOf(name, module.Path, definition)...)
			}
		}
	}
	for i := range images {
		images[i] = p.followAliases(images[i], faults)
	}
	slices.SortFunc(images, func(a, b Image) int { return cmp.Compare(a.Name, b.Name) })
	return images
}

// checkReplacement checks a project's image that is named MODULE/KEY.
func (p *Project) checkReplacement(name spec.GateName, definition spec.Image, faults *yamldoc.Faults) {
	module, key, replaces := strings.Cut(string(name), "/")
	if !replaces || len(p.Unread) > 0 || p.Modules == nil || p.Overrides(string(name)) { // CheckOverrides sees to those
		return
	}
	declared := p.Modules[spec.Name(module)].Module
	switch {
	case declared == nil || !declared.Source.Get("images").Has(key):
		faults.Addf(definition.Source.At,
			"a name with a / replaces a module's image, and the project has no module %s with an image %q", module, key)
	case len(definition.Matrix) > 0 || len(declared.Images[spec.ImageName(key)].Matrix) > 0:
		faults.Addf(definition.Source.At, "a matrix can neither replace a module's image nor be replaced")
	}
}

// ImageAt returns the image that a `project:` source names.
func (p *Project) ImageAt(source oci.Source, at yamldoc.Position) (Image, error) {
	var faults yamldoc.Faults
	found := p.imageAt(source, at, &faults)
	return found, faults.Err()
}

func (p *Project) imageAt(source oci.Source, at yamldoc.Position, faults *yamldoc.Faults) Image {
	alias := spec.Image{From: &source, Source: &yamldoc.Node{At: at}}
	found := p.followAliases(Image{Name: source.Location, Image: alias}, faults)
	if len(p.Spec.Images[spec.GateName(source.Location)].Matrix) > 0 {
		found.Name = found.Origin
	}
	return found
}

// followAliases leaves an alias that leads nowhere as it is.
func (p *Project) followAliases(i Image, faults *yamldoc.Faults) Image {
	var aliases []Image
	for i.From != nil && i.From.Transport == oci.Project {
		at := i.Source.Where("from")
		name := i.From.Location
		target, exists := p.Spec.Images[spec.GateName(name)]
		if !exists {
			faults.Addf(at, "the project has no image %q%s", name, text.Suggest(name, p.Spec.Source.Get("images").Keys()))
			return i
		}
		aliases = append(aliases, i)
		if slices.ContainsFunc(aliases, func(seen Image) bool { return seen.Origin == name }) {
			faults.Addf(at, "project:%s leads back to itself", name)
			return i
		}
		variants := imagesOf(name, p.Folder, target)
		chosen := slices.IndexFunc(variants, func(v Image) bool { return v.Name == name || v.Label() == i.From.Tag })
		if chosen < 0 {
			faults.Addf(at, "%s is a matrix; name one of %s", name, text.Some(namesOf(variants)))
			return i
		}
		variants[chosen].Name = i.Name
		i = variants[chosen]
	}
	for _, alias := range aliases {
		if tag := alias.From.Tag; tag != "" && tag != i.Label() {
			faults.Addf(alias.Source.Where("from"), "the project's image %s has the tag %q, not %q", i.Origin, i.Label(), tag)
		}
	}
	return i
}

// Parts returns the project's images that one is composed from, each once.
func (p *Project) Parts(i Image) []Image {
	return p.parts(i, new(yamldoc.Faults)) // Validate has reported the faults
}

func (p *Project) parts(i Image, faults *yamldoc.Faults) []Image {
	parts := map[string]Image{}
	for _, in := range i.Inputs(i.Variant) {
		if in.Image.Transport == oci.Project {
			part := p.imageAt(in.Image, in.At, faults)
			parts[part.Name] = part
		}
	}
	return slices.SortedFunc(maps.Values(parts), func(a, b Image) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *Project) checkImages(faults *yamldoc.Faults) {
	images := p.resolveImages(faults)
	acyclic := map[string]bool{}
	published := map[string]string{}
	for _, i := range images {
		p.refuseCycles(i, nil, acyclic, faults)
		for _, repository := range i.Publications() {
			reference := string(repository) + ":" + i.Label()
			if other := published[reference]; other != "" {
				faults.Addf(i.Source.Where("publish"), "%s would be published to twice, from %s and from %s", reference, other, i.Name)
			} else {
				published[reference] = i.Name
			}
		}
	}
}

func (p *Project) refuseCycles(i Image, trail []string, acyclic map[string]bool, faults *yamldoc.Faults) {
	if at := slices.Index(trail, i.Origin); at >= 0 {
		faults.Addf(i.Source.At, "images are composed from each other: %s", strings.Join(append(trail[at:], i.Origin), " -> "))
		return
	}
	if acyclic[i.Origin] {
		return
	}
	for _, part := range p.parts(i, faults) {
		p.refuseCycles(part, append(slices.Clip(trail), i.Origin), acyclic, faults)
	}
	acyclic[i.Origin] = true
}
