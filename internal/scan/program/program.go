// Package program identifies servers and runtimes that are built from their upstream sources, such as the
// Redis in /usr/local of the official image, and knows which of their release lines upstream supports.
package program

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Ecosystem is OSV's name for the feed that has these programs' upstream version ranges.
const Ecosystem = "Bitnami"

// Program is one server or runtime.
type Program struct {
	// Name is the one that its advisories use.
	Name string

	// files matches the names of its executables and of the library that holds its runtime.
	files *regexp.Regexp
	// version captures the version in such a file. If it finds several, the highest counts.
	version *regexp.Regexp
	// marker, if set, is in every match of version. It spares a slow pattern most of its work.
	marker string
	// prefixOf and lineInName, if set, tell the program's version from others that the pattern finds. The first
	// captures a text that starts with the version. The second captures its line, if the file's name has that.
	prefixOf, lineInName *regexp.Regexp

	// packages matches the names under which its vendor or conda packages it, as a distribution may too.
	// ownPackages matches those that no distribution uses.
	packages, ownPackages *regexp.Regexp

	// lines are the release lines that get fixes beside a newer one, each with its last day.
	lines string
}

func pattern(expression string) *regexp.Regexp { return regexp.MustCompile(expression) }

func whole(expression string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + expression + `)$`) }

// Release is one version of a program.
type Release struct {
	Name, Version string
}

// InFile returns the programs that a file of this name may be.
func InFile(name string) []Program {
	var fitting []Program
	base := path.Base(name)
	for _, p := range known {
		if p.files.MatchString(base) {
			fitting = append(fitting, p)
		}
	}
	return fitting
}

var (
	leadingVersion = regexp.MustCompile(`^(?:\d+:)?(\d+(?:[._]\d+)+)`)
	// A package that only depends on the current line has a version such as 8.3+95.
	lineOnly       = regexp.MustCompile(`^(?:\d+:)?\d+\.\d+\+\d`)
	oldJavaVersion = regexp.MustCompile(`^1\.([5-8])\.0[._](\d+)`)
)

// InPackage returns what a package holds, given that it isn't a distribution's own build.
func InPackage(name, version string) (Release, bool) {
	match := leadingVersion.FindStringSubmatch(version)
	if match == nil || lineOnly.MatchString(version) {
		return Release{}, false
	}
	for _, p := range known {
		if p.packages.MatchString(name) || p.ownsPackage(name) {
			return p.release(match[1]), true
		}
	}
	return Release{}, false
}

// IsVendorsPackage reports whether only a program's vendor uses that name for a package.
func IsVendorsPackage(name string) bool {
	return slices.ContainsFunc(known, func(p Program) bool { return p.ownsPackage(name) })
}

func (p Program) ownsPackage(name string) bool {
	return p.ownPackages != nil && p.ownPackages.MatchString(name)
}

// release writes a version as advisories do. Java's 1.8.0_402 is 8.0.402 there, and 21.0.4.0.0 is 21.0.4.
func (p Program) release(version string) Release {
	if p.Name != "java" {
		return Release{p.Name, version}
	}
	parts := strings.Split(oldJavaVersion.ReplaceAllString(version, "$1.0.$2"), ".")
	return Release{p.Name, strings.Join(parts[:min(len(parts), 3)], ".")}
}

// SupportedLine returns the release line that r is in, such as 3.12, if upstream still issues fixes for it.
// A line that the table lacks counts as ended.
func (r Release) SupportedLine(now time.Time) (line string, supported bool) {
	i := slices.IndexFunc(known, func(p Program) bool { return p.Name == r.Name })
	if i < 0 {
		return "", false
	}
	for entry := range strings.FieldsSeq(known[i].lines) {
		line, lastDay, _ := strings.Cut(entry, ":")
		if InLine(r.Version, line) {
			return line, now.UTC().Format(time.DateOnly) <= lastDay
		}
	}
	return "", false
}

// InLine reports whether a version is of a release line.
func InLine(version, line string) bool { return strings.HasPrefix(version+".", line+".") }
