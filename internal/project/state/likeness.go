package state

import (
	"regexp"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// Likeness is what a module is recognised by, whatever its instance is called. The zero value means that this isn't known.
type Likeness struct {
	// Of is the module's own name.
	Of spec.Name `json:"of"`
	// Images are repositories, without their tags, and Resources are ids.
	Images    []string `json:"images,omitempty"`
	Resources []string `json:"resources,omitempty"`
}

var tagAndDigest = regexp.MustCompile(`(:[^:/@]*)?(@.*)?$`)

// LikenessOf reads a module's manifest.
func LikenessOf(module spec.Name, manifest *yamldoc.Node) Likeness {
	l := Likeness{Of: module}
	for _, image := range manifest.Get("images").Entries() {
		if reference := image.Value.Text; reference != "" {
			l.Images = append(l.Images, tagAndDigest.ReplaceAllString(reference, ""))
		}
	}
	if install := manifest.Get("install"); install != nil {
		for _, entry := range install.Items {
			if id := entry.Get("id"); id != nil {
				l.Resources = append(l.Resources, id.Text)
			}
		}
	}
	return l
}

// Resembles reports whether two modules may be one program. Images decide if both have some, since many modules have the same ids.
func (l Likeness) Resembles(other Likeness) bool {
	if l.Of == "" || other.Of == "" {
		return false
	}
	if len(l.Images) > 0 && len(other.Images) > 0 {
		return countCommon(l.Images, other.Images) > 0
	}
	return l.sharesResources(other)
}

// Matches reports whether nothing but their names tells two modules apart, allowing for some edits.
func (l Likeness) Matches(other Likeness) bool { return l.Resembles(other) && l.sharesResources(other) }

func (l Likeness) sharesResources(other Likeness) bool {
	return 2*countCommon(l.Resources, other.Resources) >= min(len(l.Resources), len(other.Resources))
}

func countCommon(some, others []string) (count int) {
	for _, item := range some {
		if slices.Contains(others, item) {
			count++
		}
	}
	return count
}

// Archive reads what the kept releases say of modules. It parses each text once.
type Archive struct {
	state     State
	uses      map[string]map[spec.Name]spec.ModuleUse
	manifests map[string]*yamldoc.Node
}

// Archive returns that of the state.
func (s State) Archive() *Archive {
	return &Archive{state: s, uses: map[string]map[spec.Name]spec.ModuleUse{}, manifests: map[string]*yamldoc.Node{}}
}

// Likeness returns that of a module as its node last had it.
func (a *Archive) Likeness(module spec.Instance) Likeness {
	use, manifest := a.last(module)
	return LikenessOf(use.Module, manifest)
}

// last returns how a module was last listed and defined, or zero values if no kept release has it.
func (a *Archive) last(module spec.Instance) (spec.ModuleUse, *yamldoc.Node) {
	for _, entry := range slices.Backward(a.state.Nodes[module.Node].History) {
		setup := a.state.Setups[entry.Setup]
		if _, has := setup.Instances[module.Module]; !has {
			continue
		}
		if a.uses[entry.Setup] == nil {
			a.uses[entry.Setup] = setup.uses()
		}
		use := a.uses[entry.Setup][module.Module]
		hash := setup.Modules[use.Module]
		if a.manifests[hash] == nil { // a rollback reports a damaged module
			a.manifests[hash] = yamldoc.Parse("", []byte(a.state.Modules[hash].Manifest), new(yamldoc.Faults))
		}
		return use, a.manifests[hash]
	}
	return spec.ModuleUse{}, nil
}
