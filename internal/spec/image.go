package spec

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/placeholder"
)

// Image is an entry of `images`: copied From somewhere, or else composed.
type Image struct {
	Source    *document.Node         `doc:"source"`
	From      *image.Source          `json:"from"`
	Platforms []image.Platform       `json:"platforms"`
	Matrix    map[MatrixKey][]string `json:"matrix"`

	// These differ by combination. Variants has them decoded.
	Tag     *document.Node `json:"tag"`
	Publish *document.Node `json:"publish"`
	// These differ by platform too. Recipe decodes them.
	Base   *document.Node `json:"base"`
	Copy   *document.Node `json:"copy"`
	Links  *document.Node `json:"links"`
	Config *document.Node `json:"config"`

	// Variants has one for each combination of a composed image, and so one if it has no matrix.
	Variants []Variant
}

// Decode reads the short form, a reference, or the long one.
func (i *Image) Decode(d *document.Decoder, n *document.Node) {
	if n.Kind == document.Text {
		n = &document.Node{Kind: document.Map, At: n.At, Pairs: []document.Pair{{Key: "from", At: n.At, Value: n}}}
	}
	if from := n.Get("from"); from != nil && placeholder.In(from.Text) {
		d.Faults.Addf(from.At, "an image's reference takes no placeholders, because it is pinned once for all nodes")
		i.Source = n
		return
	}
	document.DecodeFields(d, n, i)
}

// Validate checks that the image is made in one way, and its recipe for each combination and platform.
func (i *Image) Validate(n *document.Node, faults *document.Faults) {
	if n.Has("from") {
		for _, key := range append([]string{"tag", "platforms", "matrix", "publish"}, recipeKeys...) {
			if n.Has(key) {
				faults.Addf(n.Where(key), "%q is for a composed image, and doesn't go with from", key)
			}
		}
		return
	}
	if !n.Has("base") {
		faults.Addf(n.At, "an image needs from, or base to compose it")
		return
	}
	for index, platform := range i.Platforms {
		if platform.OS != "" && slices.ContainsFunc(i.Platforms[:index], platform.Is) {
			faults.Addf(n.Where("platforms"), "the platform %s is listed twice", platform)
		}
	}
	if n.Has("platforms") && n.Get("platforms").Kind == document.List && len(i.Platforms) == 0 {
		faults.Addf(n.Where("platforms"), "platforms is empty; leave it out for all of the base's")
	}
	i.Variants = i.combine(faults)
	for _, v := range i.Variants {
		i.Recipes(v, faults)
		i.checkUnstatedPlatforms(v, faults)
	}
	i.checkStatedDigests(faults)
}

// checkStatedDigests refuses one beside a tag that varies, which it would overrule.
func (i *Image) checkStatedDigests(faults *document.Faults) {
	first := map[document.Position]image.Source{}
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

// checkUnstatedPlatforms refuses what would have to be known in order to know the platforms, or to rule out a cycle.
func (i *Image) checkUnstatedPlatforms(v Variant, faults *document.Faults) {
	if len(i.Platforms) > 0 {
		return
	}
	quiet := new(document.Faults)
	one, other := i.Recipe(v, image.Linux("amd64"), quiet).Inputs(), i.Recipe(v, image.Linux("arm64"), quiet).Inputs()
	for n := 0; n < len(one) && len(one) == len(other); n++ {
		if (one[n].IsBase || one[n].Image.Transport == image.Project) && one[n].Image != other[n].Image {
			faults.Addf(one[n].At, "this depends on the platform, so the image must list its platforms")
		}
	}
}

// Recipes returns a combination's for each platform that is listed, or else for this machine's architecture. The
// platforms that a base adds differ from that only in what is copied from files, URLs and other registries.
func (i *Image) Recipes(v Variant, faults *document.Faults) (recipes []Recipe) {
	if i.Base == nil {
		return nil
	} else if len(i.Platforms) == 0 {
		return []Recipe{i.Recipe(v, image.Linux(runtime.GOARCH), faults)}
	}
	for _, platform := range i.Platforms {
		recipes = append(recipes, i.Recipe(v, platform, faults))
	}
	return recipes
}

// Inputs returns those of Recipes.
func (i *Image) Inputs(v Variant) (inputs []Input) {
	for _, recipe := range i.Recipes(v, new(document.Faults)) { // Validate has reported those
		inputs = append(inputs, recipe.Inputs()...)
	}
	return inputs
}

// Recipe returns what a combination holds on one platform.
func (i *Image) Recipe(v Variant, platform image.Platform, faults *document.Faults) Recipe {
	recipe := Recipe{Platform: platform}
	document.Decode(&document.Decoder{Faults: faults}, i.filled(recipeKeys, faults, func(ref placeholder.Ref) (string, error) {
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
	}), &recipe)
	return recipe
}

var recipeKeys = []string{"base", "copy", "links", "config"}

// filled returns a map of some of the image's keys, with their placeholders filled.
func (i *Image) filled(keys []string, faults *document.Faults, lookup placeholder.Lookup) *document.Node {
	parts := &document.Node{Kind: document.Map, At: i.Source.At}
	for _, pair := range i.Source.Pairs {
		if slices.Contains(keys, pair.Key) {
			parts.Pairs = append(parts.Pairs, pair)
		}
	}
	return parts.Rewrite(faults, func(n *document.Node) *document.Node {
		text, err := placeholder.Fill(n.Text, lookup)
		return n.Filled(faults, text, err)
	})
}
