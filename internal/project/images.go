package project

import (
	"cmp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/words"
)

// Image is one of the images that a project or its modules declare. One that is
// `project:NAME` has the definition of the image that it names.
type Image struct {
	// Name is the image's name at the gate.
	Name string
	// Origin is the name under which the definition was written, and is pinned.
	Origin string
	// Folder is where the definition's relative paths start.
	Folder string
	spec.Image
}

// Label returns the tag that the image goes by, if it has one.
func (i Image) Label() string {
	if i.From != nil {
		return i.From.Tag
	}
	return cmp.Or(string(i.Tag), "latest")
}

// Images returns every image, sorted by name.
func (p *Project) Images() []Image {
	return p.resolveImages(new(document.Faults)) // Load has reported those
}

// ImagesNamed returns the named images.
func (p *Project) ImagesNamed(names []string) ([]Image, error) {
	all := p.Images()
	var known []string
	for _, i := range all {
		known = append(known, i.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fault.Invalid.Errorf("there is no image %q%s", name, words.Suggest(name, known))
		}
	}
	return slices.DeleteFunc(all, func(i Image) bool { return !slices.Contains(names, i.Name) }), nil
}

func (p *Project) resolveImages(faults *document.Faults) []Image {
	var images []Image
	for name, definition := range p.Spec.Images {
		images = append(images, Image{string(name), string(name), p.Folder, definition})
		if module, key, replaces := strings.Cut(string(name), "/"); replaces && len(p.Unread) == 0 && p.Modules != nil {
			if declared := p.Modules[spec.Name(module)].Module; declared == nil || !declared.Source.Get("images").Has(key) {
				faults.Addf(definition.Source.At, "a name with a / replaces a module's image, and the project has no module %s with an image %q", module, key)
			}
		}
	}
	for moduleName, module := range p.Modules {
		for key, definition := range module.Images {
			if name := render.ImageName(moduleName, key); p.Spec.Images[spec.GateName(name)].Source == nil {
				images = append(images, Image{name, name, module.Path, definition})
			}
		}
	}
	for i := range images {
		images[i] = p.followAliases(images[i], faults)
	}
	slices.SortFunc(images, func(a, b Image) int { return cmp.Compare(a.Name, b.Name) })
	return images
}

func (p *Project) followAliases(i Image, faults *document.Faults) Image {
	var aliases []Image
	for i.From != nil && i.From.Transport == image.Project {
		at, name := i.Source.Where("from"), i.From.Location
		target, exists := p.Spec.Images[spec.GateName(name)]
		if !exists {
			faults.Addf(at, "the project has no image %q%s", name, words.Suggest(name, p.Spec.Source.Get("images").Keys()))
			return i
		}
		aliases = append(aliases, i)
		if slices.ContainsFunc(aliases, func(seen Image) bool { return seen.Origin == name }) {
			faults.Addf(at, "project:%s leads back to itself", name)
			return i
		}
		i = Image{i.Name, name, p.Folder, target}
	}
	for _, alias := range aliases {
		if tag := alias.From.Tag; tag != "" && tag != i.Label() {
			faults.Addf(alias.Source.Where("from"), "the project's image %s has the tag %q, not %q", i.Origin, i.Label(), tag)
		}
	}
	return i
}
