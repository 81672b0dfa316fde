package scan

import (
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/oci/layer"
)

const (
	dpkgStatus       = "/var/lib/dpkg/status"
	dpkgStatusFolder = "/var/lib/dpkg/status.d"
	rpmManifest      = "/var/lib/rpmmanifest/container-manifest-2"
	chiselManifest   = "/var/lib/chisel/manifest.wall"
)

var (
	apkDatabases = []string{"/lib/apk/db/installed", "/usr/lib/apk/db/installed", "/var/lib/apk/db/installed"}
	rpmFolders   = []string{"/var/lib/rpm/", "/usr/lib/sysimage/rpm/", "/usr/share/rpm/"}
	rpmFiles     = []string{"rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages", "Packages.db"}
)

// formatOf returns what a file with this path should hold, or "".
func formatOf(name string) Format {
	folder, base := path.Split(name)
	switch {
	case path.Ext(base) == ".md5sums" && (folder == dpkgInfo || folder == dpkgStatusFolder+"/"):
		return FileList
	case name == dpkgStatus, folder == dpkgStatusFolder+"/":
		return Dpkg
	case slices.Contains(apkDatabases, name):
		return Apk
	case base == "rpmdb.sqlite-wal":
		return RPMLog
	case slices.Contains(rpmFiles, base) && slices.Contains(rpmFolders, folder):
		return RPM
	case name == rpmManifest:
		return RPMManifest
	case name == chiselManifest:
		return Chisel
	case base == "os-release":
		return OSRelease
	default:
		return languageFormatOf(folder, base)
	}
}

func languageFormatOf(folder, base string) Format {
	switch extension := path.Ext(base); {
	case strings.HasPrefix(base, "._"): // macOS keeps a file's attributes under such a name
		return ""
	case base == "package.json":
		return PackageJSON
	case base == "METADATA" && strings.HasSuffix(folder, ".dist-info/"), extension == ".egg-info",
		base == "PKG-INFO" && (strings.HasSuffix(folder, ".egg-info/") || strings.HasSuffix(folder, "/EGG-INFO/")):
		return PythonMetadata
	case extension == ".egg":
		return PythonEgg
	case extension == ".zip" && strings.HasSuffix(folder, "/cache/") && strings.Contains(folder, "yarn/"):
		return YarnArchive
	case base == "pom.properties" && strings.Contains(folder, "/META-INF/maven/"):
		return PomProperties
	case len(extension) == len(".jar") && slices.Contains([]string{".jar", ".war", ".ear", ".hpi", ".jpi"}, strings.ToLower(extension)):
		return JavaArchive
	case extension == ".gemspec" && strings.Contains(folder, "/specifications/"):
		return Gemspec
	case base == "installed.json" && strings.HasSuffix(folder, "/composer/"):
		return ComposerList
	case strings.HasSuffix(base, ".deps.json"):
		return DotNetList
	case extension == ".json" && strings.HasSuffix(folder, "/conda-meta/"):
		return CondaRecord
	default:
		return ""
	}
}

// AffectsPackageList reports whether a file at that path would change which packages a tree's distribution is found to have.
func AffectsPackageList(tree *layer.Tree, name string) bool {
	if tree == nil {
		return false
	} else if slices.Contains(releaseFiles, name) {
		return slices.ContainsFunc(releaseFiles, func(other string) bool { return tree.Lookup(other) != nil })
	}
	return slices.Contains(databaseFormats, formatOf(name)) && tree.Lookup(name) != nil
}

var databaseFormats = []Format{Dpkg, Apk, RPM, RPMManifest, Chisel}

var releaseFiles = []string{"/etc/os-release", "/usr/lib/os-release"}

// isLanguage reports whether the format describes a programming language's packages.
func (f Format) isLanguage() bool {
	return f.isArchive() || slices.Contains([]Format{PythonMetadata, PackageJSON, PomProperties, Gemspec, ComposerList, DotNetList, CondaRecord}, f)
}

func (f Format) isArchive() bool {
	return f == JavaArchive || f == PythonEgg || f == YarnArchive || f == Archive
}

func (f Format) limit() int64 {
	switch f {
	case Executable, RPM, RPMLog, JavaArchive, PythonEgg, YarnArchive, Archive:
		return maxSpooledBytes
	case Dpkg, Apk, FileList, RPMManifest, Chisel, PythonMetadata, ComposerList, DotNetList, CondaRecord:
		return maxDatabaseBytes
	default:
		return maxMetadataBytes
	}
}

// isSeedWheel reports whether a file is one of the wheels that Python keeps to set up a new environment.
// They aren't installed, and can't be upgraded.
func isSeedWheel(name string) bool {
	return strings.Contains(name, "/ensurepip/_bundled/") || strings.Contains(name, "/virtualenv/seed/wheels/")
}

// inPnpmStore reports whether a file is one that pnpm names by its hash. A package.json in
// node_modules is then only a hard link to it.
func inPnpmStore(name string) bool {
	_, within, found := strings.Cut(name, "pnpm")
	return found && strings.Contains(within, "/files/") && path.Ext(name) == ""
}

// isNodeModule reports whether a package.json is that of a package in node_modules, and not
// one of those that packages keep for their tests and subfolders.
func isNodeModule(name string) bool {
	const marker = "/node_modules/"
	start := strings.LastIndex(name, marker)
	if start < 0 {
		return false
	}
	within := name[start+len(marker):]
	depth := 1
	if strings.HasPrefix(within, "@") {
		depth++
	}
	return strings.Count(within, "/") == depth && within[0] != '.'
}
