package vex

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/package-url/packageurl-go"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
)

// match is how sure it is that a statement means a thing. min is "and", and max is "or".
type match int

const (
	mismatch match = iota
	// possible means that the statement has a condition that Outfit can't check.
	possible
	certain
)

func matchIf(condition bool) match {
	if condition {
		return certain
	}
	return mismatch
}

// component is what a product or a subcomponent is known by. With neither of these, as with only a CPE, it matches nothing.
type component struct {
	purls   []packageurl.PackageURL
	digests []digest.Digest
	// hasCPE means that it may be narrowed to a version in a way that Outfit can't check.
	hasCPE bool
}

type product struct {
	component
	// subcomponents narrow the statement to some of the product's packages.
	subcomponents []component
}

// covers takes a product for the image, the Go program that has the package, or the package itself.
func (p product) covers(image Image, f policy.Finding) match {
	whole := max(p.isImage(image), p.isPackage(f.ProgramPURL), p.isPackage(f.PURL))
	if len(p.subcomponents) == 0 {
		return whole
	}
	part := mismatch
	for _, subcomponent := range p.subcomponents {
		part = max(part, subcomponent.isPackage(f.PURL))
	}
	if f.PURL == "" { // any of them may be this package
		part = possible
	}
	return min(whole, part)
}

func isImagePURL(purl packageurl.PackageURL) bool {
	return purl.Type == packageurl.TypeOCI || purl.Type == packageurl.TypeDocker
}

// isImage goes by a digest if there is one, since a copy under another name is the same image.
func (c component) isImage(image Image) match {
	byDigest := len(c.digests) > 0
	result := matchIf(len(c.purls) > 0)
	if byDigest {
		result = matchIf(slices.ContainsFunc(c.digests, func(d digest.Digest) bool { return slices.Contains(image.Digests, d) }))
	}
	for _, purl := range c.purls {
		result = min(result, matchIf(isImagePURL(purl)), fitsPlatform(purl, image.Platform))
		if !byDigest {
			result = min(result, fitsName(purl, image))
		}
	}
	if c.hasCPE && !byDigest {
		return min(result, possible)
	}
	return result
}

// fitsPlatform checks every qualifier but those that say where the image is kept.
func fitsPlatform(purl packageurl.PackageURL, platform oci.Platform) match {
	result := certain
	for _, q := range purl.Qualifiers {
		switch q.Key {
		case "repository_url", "tag", "mediatype":
		case "os":
			result = min(result, matchIf(q.Value == platform.OS))
		case "arch":
			result = min(result, matchIf(q.Value == platform.Architecture))
		default:
			result = min(result, possible)
		}
	}
	if purl.Subpath != "" {
		return min(result, possible)
	}
	return result
}

func fitsName(purl packageurl.PackageURL, image Image) match {
	result := matchIf(slices.ContainsFunc(namesIn(purl), func(name string) bool { return slices.Contains(image.Names, name) }))
	for _, tag := range []string{purl.Version, purl.Qualifiers.Map()["tag"]} {
		switch {
		case tag == "":
		case image.Tag == "":
			result = min(result, possible)
		default:
			result = min(result, matchIf(tag == image.Tag))
		}
	}
	return result
}

// namesIn returns the names that an image's package URL can stand for. As in a reference, no registry means Docker Hub.
func namesIn(purl packageurl.PackageURL) []string {
	name := path.Join(purl.Namespace, purl.Name)
	location := purl.Qualifiers.Map()["repository_url"]
	location = strings.TrimSuffix(strings.TrimPrefix(location, "https://"), "/")
	switch {
	case location == "" && purl.Type == packageurl.TypeDocker:
		return []string{fullRepository(name)}
	case location == "":
		return []string{name, fullRepository(name)}
	case strings.HasSuffix(location, "/"+name):
		return []string{fullRepository(location)}
	default:
		return []string{fullRepository(location + "/" + name)}
	}
}

func fullRepository(name string) string {
	source, err := oci.ParseReference(name)
	if err != nil {
		return name
	}
	return source.Location
}

// isPackage requires every package URL of the component to fit.
func (c component) isPackage(installedPURL string) match {
	installed, err := packageurl.FromString(installedPURL)
	if err != nil || len(c.purls) == 0 {
		return mismatch
	}
	result := certain
	for _, purl := range c.purls {
		result = min(result, fitsPackage(purl, installed))
	}
	// Outfit doesn't hash packages, so only a version can say which build is meant.
	hasVersion := slices.ContainsFunc(c.purls, func(purl packageurl.PackageURL) bool { return purl.Version != "" })
	if (len(c.digests) > 0 || c.hasCPE) && !hasVersion {
		return min(result, possible)
	}
	return result
}

// fitsPackage lets a version or a qualifier that the statement leaves out match any.
func fitsPackage(stated, installed packageurl.PackageURL) match {
	result := matchIf(stated.Type == installed.Type && stated.Namespace == installed.Namespace && stated.Name == installed.Name)
	actual := conditionsOf(installed)
	actual["epoch"] = cmp.Or(actual["epoch"], "0")
	for key, value := range conditionsOf(stated) {
		switch {
		case value == actual[key]:
		case actual[key] == "", key == "distro": // tools don't agree on how a release is written
			result = min(result, possible)
		default:
			result = mismatch
		}
	}
	return result
}

// conditionsOf returns a package URL's qualifiers, subpath and version. Tools differ
// on where an epoch goes and on a Go version's prefix, so those are made uniform.
func conditionsOf(purl packageurl.PackageURL) map[string]string {
	conditions := purl.Qualifiers.Map()
	version := purl.Version
	switch purl.Type {
	case packageurl.TypeGolang:
		version = strings.TrimPrefix(strings.TrimPrefix(version, "go"), "v")
	case packageurl.TypeDebian, packageurl.TypeRPM:
		if epoch, rest, found := strings.Cut(version, ":"); found {
			conditions["epoch"] = epoch
			version = rest
		}
	}
	if version != "" {
		conditions["@"] = version
	}
	if purl.Subpath != "" {
		conditions["#"] = purl.Subpath
	}
	return conditions
}
