package oci

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/resource"
)

const unknown = "unknown"

var variantPattern = regexp.MustCompile(`^(v\d+(\.\d+)?|power\d+|rva\d+u64)?$`)

// baselineVariants are the variants that every machine of an architecture runs.
var baselineVariants = map[string]string{"amd64": "v1", "arm64": "v8", "arm": "v6"}

// architectureAliases are the other spellings that container engines accept.
var architectureAliases = map[string]string{
	"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386", "armhf": "arm", "armel": "arm",
}

// Platform is OS/ARCHITECTURE[/VARIANT].
type Platform struct {
	OS, Architecture, Variant string
}

// Linux returns Linux on an architecture as Go names it.
func Linux(architecture string) Platform { return Platform{OS: "linux", Architecture: architecture} }

// PlatformOf reads a platform as leniently as an engine does, so that an odd spelling can't keep an image from being judged.
func PlatformOf(p v1.Platform) Platform {
	architecture := strings.ToLower(p.Architecture)
	variant := strings.ToLower(p.Variant)
	if variant != "" && strings.Trim(variant, "0123456789") == "" {
		variant = "v" + variant
	}
	return Platform{
		OS:           cmp.Or(strings.ToLower(p.OS), unknown),
		Architecture: cmp.Or(architectureAliases[architecture], architecture, unknown),
		Variant:      variant,
	}
}

// OCI returns p as the image specification spells it.
func (p Platform) OCI() v1.Platform {
	return v1.Platform{OS: p.OS, Architecture: p.Architecture, Variant: p.Variant}
}

func (p Platform) String() string {
	return strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/")
}

// Compare orders platforms by name.
func (p Platform) Compare(other Platform) int { return cmp.Compare(p.String(), other.String()) }

// Is reports whether two platforms are the same, whether or not they spell out the usual variant.
func (p Platform) Is(other Platform) bool {
	return p.OS == other.OS && p.Architecture == other.Architecture && p.variant() == other.variant()
}

func (p Platform) variant() string { return cmp.Or(p.Variant, baselineVariants[p.Architecture]) }

// UnmarshalText reads a Linux platform.
func (p *Platform) UnmarshalText(text []byte) error {
	parts := append(strings.Split(strings.ToLower(string(text)), "/"), "")
	if len(parts) < 3 || len(parts) > 4 || parts[0] != "linux" || !variantPattern.MatchString(parts[2]) {
		return fmt.Errorf("%q is not a platform such as linux/amd64; only Linux is supported", text)
	}
	var architecture resource.Architecture
	if err := architecture.UnmarshalText([]byte(parts[1])); err != nil {
		return err
	}
	*p = Platform{parts[0], string(architecture), parts[2]}
	return nil
}

// IsUnknown reports whether p names no system or no architecture, as an attestation's does.
func (p Platform) IsUnknown() bool { return p.OS == unknown || p.Architecture == unknown }

// ChoosePart is Choose for a base or donor, for which an earlier variant will do.
func ChoosePart(images []Runnable, wanted Platform) (Runnable, error) {
	chosen, err := Choose(images, wanted)
	if err == nil {
		return chosen, nil
	}
	lowest, lowestErr := Choose(images, Linux(wanted.Architecture))
	if lowestErr == nil && lowest.Platform.variant() <= wanted.Variant {
		return lowest, nil
	}
	return Runnable{}, err
}

// Choose returns the image for a machine of the wanted platform.
func Choose(images []Runnable, wanted Platform) (Runnable, error) {
	offered := PlatformsOf(images)
	best := BestFit(offered, wanted)
	if best < 0 {
		return Runnable{}, NoPlatform(wanted, offered)
	}
	return images[best], nil
}

// NoPlatform returns the error for an image that lacks what is wanted.
func NoPlatform(wanted fmt.Stringer, offered []Platform) error {
	return fmt.Errorf("it has no %s platform, only [%s]", wanted, JoinPlatforms(offered))
}

// BestFit returns the position of the platform that suits a machine, or -1. Unless wanted
// names a variant, it prefers the one that all such machines run.
func BestFit(offered []Platform, wanted Platform) int {
	best := -1
	for i, p := range offered {
		switch {
		case p.Is(wanted):
			return i
		case p.OS != wanted.OS || p.Architecture != wanted.Architecture || wanted.Variant != "":
		case best < 0 || p.Variant < offered[best].Variant:
			best = i
		}
	}
	return best
}

// PlatformsOf returns the platform of each image.
func PlatformsOf(images []Runnable) []Platform {
	platforms := make([]Platform, len(images))
	for i, image := range images {
		platforms[i] = image.Platform
	}
	return platforms
}

// JoinPlatforms lists platforms for a message, each once.
func JoinPlatforms(platforms []Platform) string {
	var names []string
	for _, p := range platforms {
		if !slices.Contains(names, p.String()) {
			names = append(names, p.String())
		}
	}
	return strings.Join(names, ", ")
}
