package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/placeholder"
)

const maxCombinations = 1000

// Variant is one combination of a composed image's matrix.
type Variant struct {
	Tag     Tag           `json:"tag"`
	Publish []Publication `json:"publish"`
	Values  map[MatrixKey]string
}

func (v Variant) value(ref placeholder.Ref) (string, error) {
	value, exists := v.Values[MatrixKey(ref.Name)]
	if !exists {
		var keys []string
		for _, key := range slices.Sorted(maps.Keys(v.Values)) {
			keys = append(keys, string(key))
		}
		return "", fmt.Errorf("the image's matrix has no key %q%s", ref.Name, text.Suggest(ref.Name, keys))
	}
	return value, nil
}

// String returns the combination, as in a=1 b=2.
func (v Variant) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(v.Values)) {
		pairs = append(pairs, string(key)+"="+v.Values[key])
	}
	return strings.Join(pairs, " ")
}

// Suffix is what a combination adds to its image's name.
func (v Variant) Suffix() string {
	if len(v.Values) == 0 {
		return ""
	}
	return ":" + string(v.Tag)
}

// combine leaves out the combinations that have no tag of their own.
func (i *Image) combine(faults *yamldoc.Faults) (variants []Variant) {
	for _, key := range []string{"matrix", "publish"} {
		if i.Source.Has(key) && !i.Source.Has("tag") {
			faults.Addf(i.Source.Where(key), "%s needs a tag", key)
			return nil
		}
	}
	i.checkMatrixUse(faults)
	tagged := map[Tag]Variant{}
	for _, values := range i.combinations(faults) {
		v := Variant{Values: values}
		written := i.filled([]string{"tag", "publish"}, faults, func(ref placeholder.Ref) (string, error) {
			if ref.Kind != "matrix" {
				return "", fmt.Errorf("%s can't be filled here, since one tag has all platforms; only ${matrix:KEY} can", ref)
			}
			return v.value(ref)
		})
		yamldoc.Decode(&yamldoc.Decoder{Faults: faults}, written, &v)
		if other, taken := tagged[v.Tag]; taken && v.Tag != "" {
			faults.Addf(i.Source.Where("tag"), "the combinations %s and %s would both have the tag %q", other, v, v.Tag)
			break
		}
		if v.Tag != "" || len(values) == 0 {
			tagged[v.Tag] = v
			variants = append(variants, v)
		}
	}
	return variants
}

func (i *Image) combinations(faults *yamldoc.Faults) []map[MatrixKey]string {
	all := []map[MatrixKey]string{{}}
	for _, key := range slices.Sorted(maps.Keys(i.Matrix)) {
		if len(all)*len(i.Matrix[key]) > maxCombinations {
			faults.Addf(i.Source.Where("matrix"), "the matrix has more than the limit of 1,000 combinations")
			return nil
		}
		var longer []map[MatrixKey]string
		for _, values := range all {
			for _, value := range i.Matrix[key] {
				longer = append(longer, maps.Clone(values))
				longer[len(longer)-1][key] = value
			}
		}
		all = longer
	}
	return all
}

func (i *Image) checkMatrixUse(faults *yamldoc.Faults) {
	used := map[string]bool{}
	i.filled(recipeKeys, new(yamldoc.Faults), func(ref placeholder.Ref) (string, error) { // each recipe reports its own faults
		used[ref.Name] = used[ref.Name] || ref.Kind == "matrix"
		return "", nil
	})
	for _, pair := range i.Source.Get("matrix").Entries() {
		if pair.Value.Kind == yamldoc.Null || pair.Value.Kind == yamldoc.List && len(pair.Value.Items) == 0 {
			faults.Addf(pair.At, "the matrix key %q has no values", pair.Key)
		} else if !used[pair.Key] {
			faults.Addf(pair.At, "the matrix key %q is used in none of base, copy, links and config, so a tag would promise what the image lacks", pair.Key)
		}
	}
}

// MatrixKey is a key of `matrix`.
type MatrixKey string

// UnmarshalText validates the key.
func (k *MatrixKey) UnmarshalText(text []byte) error {
	if !idPattern.Match(text) {
		return fmt.Errorf("the matrix key %q must be up to 63 letters, digits, - and _", text)
	}
	*k = MatrixKey(text)
	return nil
}

// Tag is a composed image's tag.
type Tag string

// UnmarshalText validates the tag.
func (t *Tag) UnmarshalText(text []byte) error {
	if !oci.ValidTag(string(text)) {
		return fmt.Errorf("the tag %q must be up to 128 letters, digits, _ . and -", text)
	}
	*t = Tag(text)
	return nil
}

// Publication is a repository, with its registry, that an image is published to.
type Publication string

// UnmarshalText fills in Docker's defaults.
func (p *Publication) UnmarshalText(text []byte) error {
	source, err := oci.ParseSource(string(text))
	last := string(text[strings.LastIndexByte(string(text), '/')+1:])
	if err != nil || source.Transport != oci.Registry || strings.ContainsAny(last, ":@") {
		return fmt.Errorf("%q is not a repository such as ghcr.io/example/app; it is published under the image's own tag", text)
	}
	*p = Publication(source.Location)
	return nil
}

// ImageUse is a resource's `image`: a key of its module's images, and for a matrix :TAG.
type ImageUse string

// UnmarshalText validates both parts.
func (u *ImageUse) UnmarshalText(text []byte) error {
	*u = ImageUse(text)
	key, tag, tagged := strings.Cut(string(text), ":")
	if err := new(ImageName).UnmarshalText([]byte(key)); err != nil || !tagged {
		return err
	}
	return new(Tag).UnmarshalText([]byte(tag))
}
