package scan

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/scan/program"
)

// A distribution backports fixes without changing a program's version, so only its own advisories can judge
// its builds. A program from anyone else is held to upstream's version ranges. This file tells the two apart.

var (
	// vendorVersion and vendorMaintainer mark the packages of well-known repositories that aren't a distribution's own.
	vendorVersion = regexp.MustCompile(`(?i)pgdg|nodesource|\+maria|\.ngx$|\.remi$|deb\.sury\.org|\+0~\d{8}\.\d+\+debian|ppa\d|` +
		`[~+](stretch|buster|bullseye|bookworm|trixie|forky|bionic|focal|jammy|noble|resolute)\d*$`)
	vendorMaintainer = regexp.MustCompile(`(?i)@(f5\.com|nginx\.(com|org)|nodesource\.com|redis\.(io|com)|mongodb\.com)\b`)
)

// isFromVendor reports whether a deb, apk or RPM package is known not to be the distribution's own.
func (p Package) isFromVendor() bool {
	return p.VendorMaintains || vendorVersion.MatchString(p.Version) || program.IsVendorsPackage(p.Name)
}

// upstream returns the server or runtime that a package is, if upstream's version ranges are to judge it.
func (p Package) upstream() (program.Release, bool) {
	switch {
	case p.Kind == KindProgram:
		return program.Release{Name: p.Name, Version: p.Version}, true
	case p.Kind == KindConda && len(p.Guesses) == 0, p.Kind.isOSPackage() && p.isFromVendor():
		return program.InPackage(p.Name, p.Version)
	default:
		return program.Release{}, false
	}
}

// judgedAsUpstream is upstream for a package that has its ecosystem. That spares most packages the patterns.
func (pkg Installed) judgedAsUpstream() (program.Release, bool) {
	if pkg.Ecosystem != program.Ecosystem {
		return program.Release{}, false
	}
	return pkg.upstream()
}

// ecosystemOf returns the advisories that judge a deb, apk or RPM package on this release.
func (r Release) ecosystemOf(pkg Package) (string, error) {
	if _, isUpstream := pkg.upstream(); isUpstream {
		return program.Ecosystem, nil
	}
	return r.ecosystem(pkg.Kind)
}

// addProgram lists an identified program, unless a package or another of its files stands for it.
func (s *collector) addProgram(pkg Installed, node *layer.Node) {
	name := pkg.Path
	release, _ := pkg.upstream()
	s.identified[release.Name] = true
	inSystemFolder := slices.ContainsFunc(systemFolders, func(folder string) bool { return strings.HasPrefix(name, folder) })
	// No distribution installs there, so whichever package owns the file is a vendor's.
	inVendorsFolder := strings.HasPrefix(name, "/usr/local/") || strings.HasPrefix(name, "/opt/") && !strings.HasPrefix(name, "/opt/rh/")
	isVendorsBuild := func(other Installed) bool { return other.isFromVendor() && other.isBuildOf(release) }
	if s.owned[node] && !inVendorsFolder && !slices.ContainsFunc(s.Installed, isVendorsBuild) {
		return
	}
	accountsForIt := func(other Installed) bool {
		if theirs, isUpstream := other.upstream(); isUpstream {
			return theirs == release
		}
		// Slim images drop the lists of their packages' files, and then the version must tell.
		return inSystemFolder && other.Kind.isOSPackage() && !other.isFromVendor() && other.isBuildOf(release)
	}
	if !slices.ContainsFunc(s.Installed, accountsForIt) && !slices.ContainsFunc(s.Uncovered, accountsForIt) {
		s.Installed = append(s.Installed, pkg)
	}
}

// isBuildOf reports whether a distribution's package has the same upstream version as a program.
func (p Package) isBuildOf(release program.Release) bool {
	_, version := SplitEpoch(p.Version)
	rest, sameStart := strings.CutPrefix(version, release.Version)
	return sameStart && (rest == "" || rest[0] < '0' || rest[0] > '9')
}

// addConda lists a conda package under the advisories that can speak for it. No feed is about conda itself.
func (s *collector) addConda(pkg Installed) {
	_, isProgram := pkg.upstream()
	switch {
	case isProgram:
		pkg.Ecosystem = program.Ecosystem
	case len(pkg.Guesses) > 0:
		pkg.Ecosystem = KindPyPI.ecosystem()
	default:
		s.notes.add(CondaPackage, pkg.Name)
		s.Uncovered = append(s.Uncovered, pkg)
		return
	}
	s.Installed = append(s.Installed, pkg)
}

// dropRepeatedConda keeps a Python library only under its own metadata, where it has both that and a conda record.
func (s *collector) dropRepeatedConda() {
	type release struct{ name, version string }
	releaseOf := func(pkg Installed) release { return release{osv.KeyOf(pkg.Ecosystem, pkg.Name).Name, pkg.Version} }
	paths := map[release][]string{}
	for _, pkg := range s.Installed {
		if pkg.Kind == KindPyPI {
			paths[releaseOf(pkg)] = append(paths[releaseOf(pkg)], pkg.Path)
		}
	}
	s.Installed = slices.DeleteFunc(s.Installed, func(pkg Installed) bool {
		environment := path.Dir(path.Dir(pkg.Path))
		return pkg.Kind == KindConda && slices.ContainsFunc(paths[releaseOf(pkg)], func(name string) bool { return strings.HasPrefix(name, environment) })
	})
}
