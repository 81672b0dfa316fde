package spec

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/placeholder"
)

// Image is an entry of `images`: copied From somewhere, built from a Dockerfile, or else composed.
type Image struct {
	Source    *yamldoc.Node          `doc:"source"`
	From      *oci.Source            `json:"from"`
	Build     *Build                 `json:"build"`
	Platforms []oci.Platform         `json:"platforms"`
	Matrix    map[MatrixKey][]string `json:"matrix"`

	// These differ by combination. Variants has them decoded.
	Tag     *yamldoc.Node `json:"tag"`
	Publish *yamldoc.Node `json:"publish"`
	// These differ by platform too. Recipe decodes them.
	Base   *yamldoc.Node `json:"base"`
	Copy   *yamldoc.Node `json:"copy"`
	Links  *yamldoc.Node `json:"links"`
	Config *yamldoc.Node `json:"config"`

	// Variants has one for each combination of a composed image, and so one if it has no matrix.
	Variants []Variant
}

// Decode reads the short form, a reference, or the long one.
func (i *Image) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	if n.Kind == yamldoc.Text {
		n = &yamldoc.Node{Kind: yamldoc.Map, At: n.At, Pairs: []yamldoc.Pair{{Key: "from", At: n.At, Value: n}}}
	}
	if from := n.Get("from"); from != nil && placeholder.In(from.Text) {
		d.Faults.Addf(from.At, "an image's reference takes no placeholders, because it is pinned once for all nodes")
		i.Source = n
		return
	}
	yamldoc.DecodeFields(d, n, i)
}

// Validate checks that the image is made in one way, and its recipe for each combination and platform.
func (i *Image) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n.Has("from") {
		if n.Has("build") {
			faults.Addf(n.Where("build"), "an image is copied or built, so build doesn't go with from")
		}
		for _, key := range append([]string{"tag", "platforms", "matrix", "publish"}, recipeKeys...) {
			if n.Has(key) {
				faults.Addf(n.Where(key), "%q is for a composed image, and doesn't go with from", key)
			}
		}
		return
	}
	if !n.Has("base") && !n.Has("build") {
		faults.Addf(n.At, "an image needs from, build, or base to compose it")
		return
	}
	if n.Has("build") && !i.checkBuilt(n, faults) {
		return
	}
	for index, platform := range i.Platforms {
		if platform.OS != "" && slices.ContainsFunc(i.Platforms[:index], platform.Is) {
			faults.Addf(n.Where("platforms"), "the platform %s is listed twice", platform)
		}
	}
	if n.Has("platforms") && n.Get("platforms").Kind == yamldoc.List && len(i.Platforms) == 0 {
		faults.Addf(n.Where("platforms"), "platforms is empty; leave it out for all of the base's, or in a build for the nodes'")
	}
	i.Variants = i.combine(faults)
	for _, v := range i.Variants {
		i.Recipes(v, faults)
		i.checkUnstatedPlatforms(v, faults)
	}
	i.checkStatedDigests(faults)
}

// checkBuilt reports whether a built image has none of the keys that only a composed one takes.
func (i *Image) checkBuilt(n *yamldoc.Node, faults *yamldoc.Faults) bool {
	valid := true
	for _, key := range append([]string{"matrix"}, recipeKeys...) {
		if n.Has(key) {
			faults.Addf(n.Where(key), "%q is for a composed image, and doesn't go with build", key)
			valid = false
		}
	}
	return valid
}

// checkStatedDigests refuses a digest beside a tag that varies with the matrix, since the digest would win.
func (i *Image) checkStatedDigests(faults *yamldoc.Faults) {
	first := map[yamldoc.Position]oci.Source{}
	for _, v := range i.Variants {
		for _, in := range i.Inputs(v) {
			if other, seen := first[in.At]; !seen {
				first[in.At] = in.Image
			} else if other.Digest != "" && other.Digest == in.Image.Digest && other.Tag != in.Image.Tag {
				faults.Addf(in.At, "this digest would stand for both the tags %q and %q; leave it out, and the lock pins each", other.Tag, in.Image.Tag)
				return
			}
		}
	}
}

// checkUnstatedPlatforms refuses a base or a project's image that varies by platform, unless the platforms are
// listed. Those are needed to find the platforms, and to rule out a cycle.
func (i *Image) checkUnstatedPlatforms(v Variant, faults *yamldoc.Faults) {
	if len(i.Platforms) > 0 || i.Base == nil {
		return
	}
	quiet := new(yamldoc.Faults)
	one := i.Recipe(v, oci.Linux("amd64"), quiet).Inputs()
	other := i.Recipe(v, oci.Linux("arm64"), quiet).Inputs()
	for n := 0; n < len(one) && len(one) == len(other); n++ {
		if (one[n].IsBase || one[n].Image.Transport == oci.Project) && one[n].Image != other[n].Image {
			faults.Addf(one[n].At, "this depends on the platform, so the image must list its platforms")
		}
	}
}

// Recipes returns a combination's recipe for each listed platform, or else for this machine's. The
// platforms that a base adds differ from that only in what is copied from files, URLs and other registries.
func (i *Image) Recipes(v Variant, faults *yamldoc.Faults) (recipes []Recipe) {
	if i.Base == nil {
		return nil
	}
	if len(i.Platforms) == 0 {
		return []Recipe{i.Recipe(v, oci.Linux(runtime.GOARCH), faults)}
	}
	for _, platform := range i.Platforms {
		recipes = append(recipes, i.Recipe(v, platform, faults))
	}
	return recipes
}

// Inputs returns the inputs of all of a combination's recipes.
func (i *Image) Inputs(v Variant) (inputs []Input) {
	for _, recipe := range i.Recipes(v, new(yamldoc.Faults)) { // Validate has reported the faults
		inputs = append(inputs, recipe.Inputs()...)
	}
	return inputs
}

// Recipe returns what a combination holds on one platform.
func (i *Image) Recipe(v Variant, platform oci.Platform, faults *yamldoc.Faults) Recipe {
	recipe := Recipe{Platform: platform}
	written := i.filled(recipeKeys, faults, func(ref placeholder.Ref) (string, error) {
		switch {
		case ref == placeholder.Ref{Kind: "platform", Name: "os"}:
			return platform.OS, nil
		case ref == placeholder.Ref{Kind: "platform", Name: "arch"}:
			return platform.Architecture, nil
		case ref.Kind == "matrix":
			return v.value(ref)
		default:
			return "", fmt.Errorf("%s can't be filled in an image; only ${platform:os}, ${platform:arch} and ${matrix:KEY} can", ref)
		}
	})
	yamldoc.Decode(&yamldoc.Decoder{Faults: faults}, written, &recipe)
	return recipe
}

var recipeKeys = []string{"base", "copy", "links", "config"}

// filled returns a map of some of the image's keys, with their placeholders filled.
func (i *Image) filled(keys []string, faults *yamldoc.Faults, lookup placeholder.Lookup) *yamldoc.Node {
	parts := &yamldoc.Node{Kind: yamldoc.Map, At: i.Source.At}
	for _, pair := range i.Source.Pairs {
		if slices.Contains(keys, pair.Key) {
			parts.Pairs = append(parts.Pairs, pair)
		}
	}
	return parts.Rewrite(faults, func(n *yamldoc.Node) *yamldoc.Node {
		text, err := placeholder.Fill(n.Text, lookup)
		return n.Filled(faults, text, err)
	})
}
