// Package oci holds what Outfit needs to know of OCI images: where they come from,
// their manifests and their platforms.
package oci

import (
	_ "crypto/sha256" // go-digest only knows the hashes that are linked in
	_ "crypto/sha512"
	"fmt"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// Transport is the kind of place that an image comes from.
type Transport string

// The transports. Each but Registry is also the prefix that selects it.
const (
	Registry Transport = ""
	Layout   Transport = "oci"
	Archive  Transport = "archive"
	Project  Transport = "project"
)

// Source is an image's origin as a user names it.
type Source struct {
	Transport Transport
	// Location is a repository with its registry, a path as written, or an image's name.
	Location string
	Tag      string
	Digest   digest.Digest
}

// ParseSource reads a reference with Docker's defaults, oci:PATH[:TAG],
// archive:PATH[:TAG] or project:NAME[:TAG].
func ParseSource(text string) (Source, error) {
	for _, transport := range []Transport{Layout, Archive, Project} {
		if rest, ok := strings.CutPrefix(text, string(transport)+":"); ok {
			return parseLocal(transport, rest)
		}
	}
	return ParseReference(text)
}

// ParseReference reads one to a registry, with Docker's defaults.
func ParseReference(text string) (Source, error) {
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return Source{}, fmt.Errorf("%q is not an image reference: %w", text, err)
	}
	source := Source{Location: named.Name()}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		source.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		source.Digest = digested.Digest()
	}
	return source, nil
}

func parseLocal(transport Transport, text string) (Source, error) {
	source := Source{Transport: transport}
	if i := strings.LastIndex(text, "@sha"); i >= 0 && transport != Project {
		pin, err := digest.Parse(text[i+1:])
		if err != nil {
			return Source{}, fmt.Errorf("%q is not a digest: %w", text[i+1:], err)
		}
		source.Digest = pin
		text = text[:i]
	}
	source.Location, source.Tag, _ = strings.Cut(text, ":")
	if source.Location == "" {
		return Source{}, fmt.Errorf("nothing follows %s: to say which image", transport)
	}
	return source, nil
}

// UnmarshalText is ParseSource.
func (s *Source) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSource(string(text))
	return err
}

func (s Source) String() string {
	text := s.Location
	if s.Transport != Registry {
		text = string(s.Transport) + ":" + text
	}
	if s.Tag != "" {
		text += ":" + s.Tag
	}
	if s.Digest != "" {
		text += "@" + s.Digest.String()
	}
	return text
}

// IsOnDisk reports whether Location is a path.
func (s Source) IsOnDisk() bool { return s.Transport == Layout || s.Transport == Archive }

// RepositoryOf returns an image's name at the gate without the tag that a combination of a matrix adds.
func RepositoryOf(name string) string {
	repository, _, _ := strings.Cut(name, ":")
	return repository
}

// ValidTag reports whether a registry would take tag.
func ValidTag(tag string) bool { return tag != "" && reference.TagRegexp.FindString(tag) == tag }
