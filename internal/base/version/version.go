// Package version is the semantic versions of modules, and constraints on them.
package version

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Outfit is this program's version, which is compared with a module's min_provisioning_version.
const Outfit = "0.1.0"

// Version is a semantic version. It is comparable, and its zero value is no version.
type Version struct{ parsed semver.Version }

// Parse reads a version with three parts. A leading v is dropped.
func Parse(text string) (Version, error) {
	parsed, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	if err != nil {
		return Version{}, fmt.Errorf("%q is not a semantic version with three parts, such as 1.10.0", text)
	}
	return Version{*parsed}, nil
}

// MustParse is Parse for text that is known to be valid.
func MustParse(text string) Version {
	v, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return v
}

func (v Version) String() string { return v.parsed.Original() }

// IsZero reports whether v is no version.
func (v Version) IsZero() bool { return v == Version{} }

// Major returns the first part.
func (v Version) Major() uint64 { return v.parsed.Major() }

// Minor returns the second part.
func (v Version) Minor() uint64 { return v.parsed.Minor() }

// IsPrerelease reports whether v has a part such as -rc.1.
func (v Version) IsPrerelease() bool { return v.parsed.Prerelease() != "" }

// Release returns v without its prerelease and build parts.
func (v Version) Release() Version {
	return Version{*semver.New(v.parsed.Major(), v.parsed.Minor(), v.parsed.Patch(), "", "")}
}

// Compare orders by precedence, and versions that differ only in their build part by that.
func (v Version) Compare(other Version) int {
	return cmp.Or(v.parsed.Compare(&other.parsed), strings.Compare(v.parsed.Metadata(), other.parsed.Metadata()))
}

// MarshalText writes the version.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads the version.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v, err = Parse(string(text))
	return err
}
