package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/placeholder"
)

var exposedPattern = regexp.MustCompile(`^(\d+)(?:/(tcp|udp))?$`)

// Image is an entry of `images`: copied From somewhere, or else composed.
type Image struct {
	Source    *document.Node   `doc:"source"`
	From      *image.Source    `json:"from"`
	Base      Base             `json:"base"`
	Tag       Tag              `json:"tag"`
	Platforms []image.Platform `json:"platforms"`

	// These differ by platform. Recipe decodes them.
	Copy   *document.Node `json:"copy"`
	Links  *document.Node `json:"links"`
	Config *document.Node `json:"config"`

	Matrix  document.Unbuilt `json:"matrix"`
	Publish document.Unbuilt `json:"publish"`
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

// Validate checks that the image is made in one way, and its recipe for each platform.
func (i *Image) Validate(n *document.Node, faults *document.Faults) {
	if n.Has("from") {
		for _, key := range []string{"base", "tag", "platforms", "copy", "links", "config"} {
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
	if i.Copy == nil || i.Copy.Kind == document.List && len(i.Copy.Items) == 0 {
		faults.Addf(n.Where("copy"), "a composed image needs something to copy")
	}
	for index, platform := range i.PlatformsOr(image.Linux("amd64")) {
		if platform.OS != "" && slices.Contains(i.Platforms[:min(index, len(i.Platforms))], platform) {
			faults.Addf(n.Where("platforms"), "the platform %s is listed twice", platform)
		}
		i.Recipe(platform, faults)
	}
}

// PlatformsOr returns the platforms to compose for.
func (i *Image) PlatformsOr(fallback image.Platform) []image.Platform {
	if len(i.Platforms) == 0 {
		return []image.Platform{fallback}
	}
	return i.Platforms
}

// Inputs returns what a composed image copies, on all its platforms.
func (i *Image) Inputs(fallback image.Platform, faults *document.Faults) (inputs []Copy) {
	for _, platform := range i.PlatformsOr(fallback) {
		if i.Copy != nil {
			inputs = append(inputs, i.Recipe(platform, faults).Copy...)
		}
	}
	return inputs
}

// Recipe returns what a composed image holds on one platform.
func (i *Image) Recipe(platform image.Platform, faults *document.Faults) Recipe {
	lookup := func(ref placeholder.Ref) (string, error) {
		switch ref {
		case placeholder.Ref{Kind: "platform", Name: "os"}:
			return platform.OS, nil
		case placeholder.Ref{Kind: "platform", Name: "arch"}:
			return platform.Architecture, nil
		default:
			return "", fmt.Errorf("%s can't be filled in an image; only ${platform:os} and ${platform:arch} can", ref)
		}
	}
	parts := &document.Node{Kind: document.Map, At: i.Source.At}
	for _, pair := range i.Source.Pairs {
		if slices.Contains([]string{"copy", "links", "config"}, pair.Key) {
			parts.Pairs = append(parts.Pairs, pair)
		}
	}
	var recipe Recipe
	document.Decode(&document.Decoder{Faults: faults}, parts.Rewrite(faults, func(n *document.Node) *document.Node {
		text, err := placeholder.Fill(n.Text, lookup)
		return n.Filled(faults, text, err)
	}), &recipe)
	return recipe
}

// Base can only be scratch.
type Base struct{}

// UnmarshalText refuses every other base.
func (*Base) UnmarshalText(text []byte) error {
	if string(text) != "scratch" {
		return fmt.Errorf("a base other than scratch %s", document.NotYet)
	}
	return nil
}

// Tag is a composed image's tag.
type Tag string

// UnmarshalText validates the tag.
func (t *Tag) UnmarshalText(text []byte) error {
	if !image.ValidTag(string(text)) {
		return fmt.Errorf("the tag %q must be up to 128 letters, digits, _ . and -", text)
	}
	*t = Tag(text)
	return nil
}

// Recipe is the content of a composed image on one platform.
type Recipe struct {
	Copy   []Copy                            `json:"copy"`
	Links  map[decl.Location]decl.LinkTarget `json:"links"`
	Config ImageConfig                       `json:"config"`
}

// Copy puts a local file or folder into an image.
type Copy struct {
	Source *document.Node `doc:"source"`
	File   string         `json:"file"`
	Dest   decl.Location  `json:"dest" doc:"required"`
	Mode   *decl.Mode     `json:"mode"`
	Owner  int            `json:"owner"`
	Group  int            `json:"group"`

	Image  document.Unbuilt `json:"image"`
	Src    document.Unbuilt `json:"src"`
	URL    document.Unbuilt `json:"url"`
	SHA256 document.Unbuilt `json:"sha256"`
}

// Validate checks that there is something to copy.
func (c *Copy) Validate(n *document.Node, faults *document.Faults) {
	unknown := n.Has("file") && n.Get("file").Kind != document.Text
	if c.File == "" && !unknown && !n.Has("image") && !n.Has("url") {
		faults.Addf(n.At, "\"file\" is required")
	}
}

// IntoFolder reports whether dest was written with a closing slash, so that a file
// keeps its name under it.
func (c *Copy) IntoFolder() bool { return strings.HasSuffix(c.Source.Get("dest").Text, "/") }

// ImageConfig is how a composed image runs.
type ImageConfig struct {
	Entrypoint Command                 `json:"entrypoint"`
	Cmd        Command                 `json:"cmd"`
	User       string                  `json:"user"`
	Workdir    decl.Location           `json:"workdir"`
	Env        map[decl.EnvName]string `json:"env"`
	Labels     map[string]string       `json:"labels"`
	Ports      []ExposedPort           `json:"ports"`
}

// ExposedPort is PORT/PROTOCOL.
type ExposedPort string

// UnmarshalText reads 80 or 53/udp.
func (p *ExposedPort) UnmarshalText(text []byte) error {
	match := exposedPattern.FindStringSubmatch(strings.ToLower(string(text)))
	if match != nil {
		if port, err := strconv.ParseUint(match[1], 10, 16); err == nil && port > 0 {
			*p = ExposedPort(fmt.Sprintf("%d/%s", port, cmp.Or(match[2], "tcp")))
			return nil
		}
	}
	return fmt.Errorf("%q is not a port such as 80 or 53/udp", text)
}
