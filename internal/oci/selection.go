package oci

import (
	"slices"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// attestationSubject is the annotation by which BuildKit says which sibling an attestation is about.
const attestationSubject = "vnd.docker.reference.digest"

// Selection is the platforms of an image that are wanted. An empty one is every Linux platform.
type Selection []Platform

func (s Selection) String() string {
	if len(s) == 0 {
		return "Linux"
	}
	return JoinPlatforms(s)
}

// StatedPlatform returns what an index says of a child's platform, which may be unknown.
func StatedPlatform(child v1.Descriptor) Platform {
	if child.Platform == nil {
		return PlatformOf(v1.Platform{})
	}
	return PlatformOf(*child.Platform)
}

// Children returns those of an index's children that are for the wanted platforms. It also returns
// those that state no platform, since only their content shows what they are, except for the
// attestations of platforms that aren't wanted.
func (s Selection) Children(index Manifest) []v1.Descriptor {
	stated := make([]Platform, len(index.Manifests))
	for i, child := range index.Manifests {
		stated[i] = StatedPlatform(child)
	}
	isWanted := s.Among(stated)
	wanted := map[string]bool{}
	for i, child := range index.Manifests {
		if !stated[i].IsUnknown() {
			wanted[child.Digest.String()] = wanted[child.Digest.String()] || isWanted(stated[i])
		}
	}
	return slices.DeleteFunc(slices.Clone(index.Manifests), func(child v1.Descriptor) bool {
		if platform := StatedPlatform(child); !platform.IsUnknown() {
			return !isWanted(platform)
		}
		subjectWanted, hasSubject := wanted[child.Annotations[attestationSubject]]
		return hasSubject && !subjectWanted
	})
}

// Among returns a test for the offered platforms that machines of the wanted ones would run.
func (s Selection) Among(offered []Platform) func(Platform) bool {
	if len(s) == 0 {
		return func(p Platform) bool { return p.OS == "linux" }
	}
	var chosen []Platform
	for _, wanted := range s {
		if best := BestFit(offered, wanted); best >= 0 {
			chosen = append(chosen, offered[best])
		}
	}
	return func(p Platform) bool { return slices.ContainsFunc(chosen, p.Is) }
}
