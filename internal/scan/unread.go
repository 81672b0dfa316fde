package scan

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// unreadPackaging marks packages that this scanner can't read.
var unreadPackaging = []struct {
	kind  string
	paths *regexp.Regexp
}{
	{"RPM", regexp.MustCompile(`^/(var/lib|usr/lib/sysimage|usr/share)/rpm(manifest)?/(Packages(\.db)?|rpmdb\.sqlite|container-manifest-2)$`)},
	{"Python", regexp.MustCompile(`\.(dist-info/METADATA|egg-info(/PKG-INFO)?)$`)},
	{"npm", regexp.MustCompile(`/node_modules/.+/package\.json$`)},
	{"Java", regexp.MustCompile(`\.[jwe]ar$`)},
}

// unreadKind returns the kind of package that a path marks, or "".
func unreadKind(name string) string {
	// This spares most paths the patterns.
	if !slices.Contains([]string{"", ".db", ".sqlite", ".egg-info", ".json", ".jar", ".war", ".ear"}, path.Ext(name)) {
		return ""
	}
	for _, packaging := range unreadPackaging {
		if packaging.paths.MatchString(name) {
			return packaging.kind
		}
	}
	return ""
}

// isFileList reports whether a path lists the files of one Debian package.
func isFileList(name string) bool {
	folder, extension := path.Dir(name), path.Ext(name)
	return folder == "/var/lib/dpkg/info" && extension == ".list" || folder == dpkgStatusFolder && extension == ".md5sums"
}

// ownedMarks returns the marks of unread packages among the files that a distribution's
// packages own. The distribution's advisories cover those.
func ownedMarks(format Format, listing string) []string {
	var marks []string
	folder := ""
	for line := range strings.Lines(listing) {
		name := strings.TrimRight(line, "\r\n")
		if format == Apk {
			switch key, value, _ := strings.Cut(name, ":"); key {
			case "F":
				folder = value
				continue
			case "R":
				name = folder + "/" + value
			default:
				continue
			}
		} else if _, afterHash, hashed := strings.Cut(name, "  "); hashed && name[0] != '/' {
			name = afterHash
		}
		if name = path.Clean("/" + name); unreadKind(name) != "" {
			marks = append(marks, name)
		}
	}
	return marks
}
