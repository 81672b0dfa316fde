package osv

import (
	"regexp"
	"slices"
	"strings"
)

// Key is a package as the database knows it. Records and installed packages meet here,
// however each spells its ecosystem and name.
type Key struct {
	// Ecosystem is in lower case, with its release if it has one.
	Ecosystem, Name string
}

var (
	suseProduct    = regexp.MustCompile(`^linux enterprise (?:server|module for .+?) (\d+(?:\.\d+)?(?: sp\d+)?)(?:-ltss)?$`)
	pypiSeparators = regexp.MustCompile(`[-_.]+`)
)

// KeyOf returns the key of a package that a record or an image names.
func KeyOf(ecosystem, name string) Key {
	family, release, _ := strings.Cut(strings.ToLower(ecosystem), ":")
	if family == "pypi" {
		name = pypiSeparators.ReplaceAllLiteralString(strings.ToLower(name), "-")
	}
	release = releaseOf(family, release)
	if release == "" {
		return Key{family, name}
	}
	return Key{family + ":" + release, name}
}

// releaseOf gives one name to all the channels of a release, as an image doesn't say which
// of them a package came from. Products with builds of their own, such as Ubuntu's FIPS
// and Red Hat's EUS, stay apart.
func releaseOf(family, release string) string {
	switch family {
	case "ubuntu":
		return strings.TrimSuffix(strings.TrimPrefix(release, "pro:"), ":lts")
	case "red hat":
		if version, mainline := strings.CutPrefix(release, "enterprise_linux:"); mainline {
			return "enterprise_linux:" + major(version)
		}
	case "suse":
		if match := suseProduct.FindStringSubmatch(release); match != nil {
			return "linux enterprise server " + match[1]
		}
	case "opensuse":
		return strings.TrimSuffix(release, " nonfree")
	case "azure linux":
		return major(release)
	case "maven": // what follows is a repository's address
		return ""
	}
	return release
}

func major(version string) string {
	if end := strings.IndexAny(version, ".:"); end >= 0 {
		return version[:end]
	}
	return version
}

// Family returns an ecosystem without its release: Debian for Debian:12. It is also the
// name of the ecosystem's feed.
func Family(ecosystem string) string {
	family, _, _ := strings.Cut(ecosystem, ":")
	return family
}

// VersionOrder returns the name under which package semantic knows an ecosystem's
// version order.
func VersionOrder(ecosystem string) string {
	if family := Family(ecosystem); family != "Azure Linux" && family != OracleLinux {
		return family
	}
	return "Red Hat"
}

// distributions are the families whose packages are a Linux distribution's own builds.
var distributions = []string{
	"almalinux", "alpaquita", "alpine", "azure linux", "bellsoft hardened containers", "chainguard", "debian", "mageia",
	"minimos", "openeuler", "opensuse", "oracle linux", "red hat", "rocky linux", "suse", "ubuntu", "wolfi",
}

func isDistribution(ecosystem string) bool {
	return slices.Contains(distributions, familyOf(ecosystem))
}

// subscriptionFor returns what one must pay for to get the updates of an ecosystem, or "".
func subscriptionFor(ecosystem string) string {
	ecosystem = strings.ToLower(ecosystem)
	switch {
	case strings.HasPrefix(ecosystem, "ubuntu:pro:"):
		return "Ubuntu Pro"
	case strings.HasPrefix(ecosystem, "suse:") && strings.HasSuffix(ecosystem, "-ltss"):
		return "SUSE's LTSS"
	default:
		return ""
	}
}
