package upgrade

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
)

const (
	releaseRef   = "-"
	stableStream = "stable"
)

// ImageVersion is a node image's place in a catalogue.
type ImageVersion struct {
	Ref, Stream string
	Version     version.Version
}

var imageVersionPattern = regexp.MustCompile(`^(?:(?:ref/([\w-][\w.-]*)/)?stream/([\w-][\w.-]*)/)?([^/]+)$`)

// UnmarshalText reads V, stream/S/V or ref/R/stream/S/V.
func (v *ImageVersion) UnmarshalText(text []byte) error {
	if parts := imageVersionPattern.FindStringSubmatch(string(text)); parts != nil {
		if parsed, err := version.Parse(parts[3]); err == nil {
			*v = ImageVersion{cmp.Or(parts[1], releaseRef), cmp.Or(parts[2], stableStream), parsed}
			return nil
		}
	}
	return fmt.Errorf("%q is not an image's version such as v2.3.0, stream/S/v2.3.0 or ref/R/stream/S/v2.3.0", text)
}

// String returns the shortest form.
func (v ImageVersion) String() string {
	switch {
	case v.Version.IsZero() || v.Ref == releaseRef && v.Stream == stableStream:
		return Text(v.Version)
	case v.Ref == releaseRef:
		return "stream/" + v.Stream + "/" + Text(v.Version)
	default:
		return "ref/" + v.Ref + "/stream/" + v.Stream + "/" + Text(v.Version)
	}
}

// URL returns where a catalogue lists the version's images.
func (v ImageVersion) URL(catalogue string) string {
	return fmt.Sprintf("%s/ref/%s/stream/%s/%s/image/info.json",
		strings.TrimSuffix(catalogue, "/"), v.Ref, v.Stream, Text(v.Version))
}

// ImageEntry is one image in a catalogue.
type ImageEntry struct {
	Provider  string `json:"csp"`
	Variant   string `json:"attestationVariant"`
	Region    string `json:"region"`
	Reference string `json:"reference"`
}

// CheckReference refuses one that a command would take for a flag, or for several words.
func CheckReference(reference string) error {
	if reference == "" || strings.HasPrefix(reference, "-") || strings.ContainsFunc(reference, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}) {
		return fmt.Errorf("%q is not an image's reference", reference)
	}
	return nil
}

// ChooseImage returns the wanted image's reference from a catalogue's answer. An entry for the wanted
// region comes before one with no region.
func ChooseImage(answer []byte, wanted ImageEntry) (string, error) {
	var info struct {
		List []ImageEntry `json:"list"`
	}
	if json.Unmarshal(answer, &info) != nil {
		return "", errors.New("it isn't a list of images in JSON")
	}
	var offered []string
	byRegion := map[string][]string{}
	for _, e := range info.List {
		offered = append(offered, strings.TrimSpace(e.Provider+" "+e.Variant+" "+e.Region))
		if strings.EqualFold(e.Provider, wanted.Provider) && strings.EqualFold(e.Variant, wanted.Variant) &&
			!slices.Contains(byRegion[e.Region], e.Reference) {
			byRegion[e.Region] = append(byRegion[e.Region], e.Reference)
		}
	}
	found := byRegion[wanted.Region]
	if len(found) == 0 {
		found = byRegion[""]
	}
	switch asked := strings.TrimSpace(wanted.Provider + " " + wanted.Variant + " " + wanted.Region); len(found) {
	case 0:
		return "", fmt.Errorf("it has no image for %s; it has %s", asked, cmp.Or(text.Some(offered), "none"))
	case 1:
		return found[0], CheckReference(found[0])
	default:
		return "", fmt.Errorf("it has several images for %s: %s", asked, text.Some(found))
	}
}
