package scan

import (
	"slices"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/gate/policy"
)

// maxCachedPURLs bounds the memory of a process that runs for months.
const maxCachedPURLs = 1 << 14

type purlKey struct {
	kind                                                       Kind
	name, version, source, sourceVersion, architecture, module string
	release                                                    Release
}

// purls spares making a URL again for each image that has the package, which took a quarter of judging 1,000 images.
var purls = struct {
	sync.Mutex
	known map[purlKey]string
}{known: map[purlKey]string{}}

func cachedPURL(pkg Package, release Release) string {
	key := purlKey{pkg.Kind, pkg.Name, pkg.Version, pkg.Source, pkg.SourceVersion, pkg.Architecture, pkg.Module, release}
	purls.Lock()
	purl, known := purls.known[key]
	purls.Unlock()
	if known {
		return purl
	}
	purl = pkg.PURL(release)
	purls.Lock()
	defer purls.Unlock()
	if len(purls.known) >= maxCachedPURLs {
		clear(purls.known)
	}
	purls.known[key] = purl
	return purl
}

// locate adds to one package's findings its URL, layer and program.
func (inv Inventory) locate(findings []policy.Finding, pkg Installed) {
	if len(findings) == 0 {
		return
	}
	purl := cachedPURL(pkg.Package, inv.ReleaseOf(pkg))
	programPURL := ""
	if built := inv.GoPrograms[pkg.Path]; built != nil && built.Module != "" && pkg.Kind == KindGo {
		programPURL = cachedPURL(newPackage(KindGo, built.Module, built.ModuleVersion), Release{})
	}
	for i := range findings {
		findings[i].PURL = purl
		findings[i].ProgramPURL = programPURL
		findings[i].Layer = policy.Layer{Number: pkg.Layer}
	}
}

// Locate does for another scanner's findings what Assess does for its own. It leaves
// a finding as it is unless exactly one of the inventory's packages can be meant.
func (inv Inventory) Locate(findings []policy.Finding) []policy.Finding {
	byName := map[string][]Installed{}
	for _, pkg := range slices.Concat(inv.Installed, inv.Uncovered) {
		name := strings.ToLower(pkg.Name)
		byName[name] = append(byName[name], pkg)
		if _, artifact, found := strings.Cut(name, ":"); found { // Grype leaves out a Maven group
			byName[artifact] = append(byName[artifact], pkg)
		}
	}
	findings = slices.Clone(findings)
	for i, f := range findings {
		var meant []Installed
		for _, pkg := range byName[strings.ToLower(f.Package)] {
			if pkg.mayHave(f) {
				meant = append(meant, pkg)
			}
		}
		if len(meant) == 1 {
			inv.locate(findings[i:i+1], meant[0])
		}
	}
	return findings
}

// mayHave allows for how scanners differ in writing versions, and in where they place a distribution's package.
func (pkg Installed) mayHave(f policy.Finding) bool {
	plain := func(version string) string {
		return strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(version, "go"), "v"), "0:")
	}
	samePlace := f.Path == "" || f.Path == pkg.Path || pkg.Kind.isOSPackage() && !pkg.Donated
	return samePlace && plain(f.Version) == plain(pkg.Version)
}
