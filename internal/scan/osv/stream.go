package osv

import (
	"regexp"
	"slices"
	"strings"
)

// Red Hat's family ships several versions of one package side by side, as module streams. A bulletin for
// nodejs:22 has a fix that is later than any version of nodejs:20, and says nothing about that stream.

var (
	streamName = regexp.MustCompile(`[\w.+-]+:[\w.]*\w`)
	// moduleBuild is the part of a version that names one build of a module: .module_el9.5.0+139+09296491.
	moduleBuild = regexp.MustCompile(`\.module[+_]el[\d.]+\+\d+\+[0-9a-f]+`)
)

func isModular(version string) bool {
	return strings.Contains(version, ".module_el") || strings.Contains(version, ".module+el")
}

func firstFix(ranges []versionRange) string {
	for _, r := range ranges {
		for _, e := range r.Events {
			if e.Fixed != "" {
				return e.Fixed
			}
		}
	}
	return ""
}

// streamMismatch returns why an entry isn't for the installed package's stream, or "" if it is or may be.
func (s *search) streamMismatch(q Query, h hit, mentions []mention, own *order) string {
	forModule := len(h.streams) > 0 || isModular(h.fixed)
	fromModule := q.Stream != "" || isModular(q.Version)
	module, _, _ := strings.Cut(q.Stream, ":")
	namesModule := slices.ContainsFunc(h.streams, func(stream string) bool { return strings.HasPrefix(stream, module+":") })
	switch {
	case !forModule && fromModule && h.fixed != "":
		return "it is for the package outside any module stream"
	case !forModule:
		return ""
	case !fromModule && len(h.streams) == 0:
		return "it is for a module stream"
	case !fromModule, namesModule && !slices.Contains(h.streams, q.Stream):
		return "it is for the module stream " + strings.Join(h.streams, " and ")
	case !namesModule && s.fixesAnotherStream(q, h.record):
		return "it is for another module stream than " + q.Stream
	case s.hasEarlierBuild(h, mentions, own):
		return "this version has the fix, in an earlier build of the module"
	default:
		return ""
	}
}

// fixesAnotherStream is for a bulletin whose title names no stream. Most streams are named after the version
// of their module's main package, so that package's fix tells which one is meant.
func (s *search) fixesAnotherStream(q Query, record *identity) bool {
	module, stream, _ := strings.Cut(q.Stream, ":")
	namedAfterVersion := q.Name == module && inStream(q.Version, stream)
	fixesAnother := false
	for _, m := range s.about(KeyOf(q.Ecosystem, module)) {
		fixed := firstFix(m.ranges)
		if !isModular(fixed) {
			continue
		}
		namedAfterVersion = namedAfterVersion || inStream(fixed, stream)
		if other := s.recordOf(m); other == nil || other.ID != record.ID {
			continue
		}
		if inStream(fixed, stream) {
			return false
		}
		fixesAnother = true
	}
	return namedAfterVersion && fixesAnother
}

func inStream(version, stream string) bool {
	withoutEpoch := version[strings.Index(version, ":")+1:]
	return strings.HasPrefix(withoutEpoch, stream+".") || strings.HasPrefix(withoutEpoch, stream+"-")
}

// hasEarlierBuild reports whether the bulletin lists the same fix a second time, as a build that the installed
// version has reached. AlmaLinux numbers each architecture's build of a module differently.
func (s *search) hasEarlierBuild(h hit, mentions []mention, own *order) bool {
	fix := moduleBuild.ReplaceAllLiteralString(h.fixed, "")
	if strings.TrimPrefix(fix, "0:") != moduleBuild.ReplaceAllLiteralString(own.installed, "") {
		return false
	}
	return slices.ContainsFunc(mentions, func(m mention) bool {
		other := firstFix(m.ranges)
		if moduleBuild.ReplaceAllLiteralString(other, "") != fix {
			return false
		}
		record := s.recordOf(m)
		position, err := own.place(other)
		return record != nil && record.ID == h.record.ID && err == nil && position >= 0
	})
}
