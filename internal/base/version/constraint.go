package version

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// prereleases matches each prerelease in a constraint. Its first group is set if the constraint excludes it.
var prereleases = regexp.MustCompile(`(!=\s*|<\s*)?v?(\d+(?:\.\d+){0,2})-[0-9A-Za-z]`)

// Constraint is a range of versions. Its zero value is *, which holds them all.
type Constraint struct {
	text   string
	ranges *semver.Constraints
	exact  Version
	// named are the releases whose prereleases the text names.
	named []Version
}

// ParseConstraint reads a range such as ^1.2, ~1.2.3, 1.x, ">=1.2, <2" or "1.2.3 || ^2".
func ParseConstraint(text string) (Constraint, error) {
	text = strings.TrimSpace(text)
	if text == "*" {
		return Constraint{}, nil
	}
	ranges, err := semver.NewConstraint(text)
	if err != nil {
		return Constraint{}, fmt.Errorf("%q is not a version constraint such as ^1.2 or \">=1.2, <2\"", text)
	}
	ranges.IncludePrerelease = true
	c := Constraint{text: text, ranges: ranges}
	c.exact, _ = Parse(strings.TrimLeft(text, "= ")) // zero for a range
	for _, match := range prereleases.FindAllStringSubmatch(text, -1) {
		if release, err := semver.NewVersion(match[2]); err == nil && match[1] == "" {
			c.named = append(c.named, Version{*release}.Release())
		}
	}
	return c, nil
}

func (c Constraint) String() string { return cmp.Or(c.text, "*") }

// Holds reports whether v lies in the range. A prerelease that isn't named does so only
// if its release does too, so that <2 doesn't hold 2.0.0-rc.1.
func (c Constraint) Holds(v Version) bool {
	switch {
	case c.ranges == nil:
		return true
	case c.exact.parsed.Metadata() != "":
		return v == c.exact
	case !c.exact.IsZero(): // the library takes far longer to say no
		return c.exact.parsed.Equal(&v.parsed)
	case !c.ranges.Check(&v.parsed):
		return false
	default:
		return !v.IsPrerelease() || c.Names(v) || c.Holds(v.Release())
	}
}

// Names reports whether the range asks for prereleases of v's release, as ^2.0.0-rc.1
// does for 2.0.0-rc.2 but not for 2.1.0-rc.1.
func (c Constraint) Names(v Version) bool {
	return len(c.named) > 0 && slices.Contains(c.named, v.Release())
}

// Exact returns the version, if the constraint is just that.
func (c Constraint) Exact() (Version, bool) { return c.exact, !c.exact.IsZero() }

// MarshalText writes the constraint as it was typed.
func (c Constraint) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads the constraint.
func (c *Constraint) UnmarshalText(text []byte) (err error) {
	*c, err = ParseConstraint(string(text))
	return err
}
