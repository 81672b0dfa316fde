package scan

import (
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/scan/program"
)

// IndexerVersion changes whenever the same layers would give another Index or Inventory.
const IndexerVersion = 4

// Index is all that a scan needs from one layer.
type Index struct {
	Entries []layer.Entry
	// Files says what was found in the entries that matter, by their place in Entries.
	Files map[int]*Content
}

// Content is what one file says.
type Content struct {
	Format   Format
	Packages []Package
	Release  Release
	// Owned are the programs and language packages that the file lists as a distribution's own.
	Owned []OwnedFile
	// Checksums are the file's own, in hex, in each form that a distribution may list.
	Checksums []string
	// Problem says why the file could not be read, in whole or in part.
	Problem string
	// Omission is what the file holds that no advisory can be matched with.
	Omission Omission
	// Go is set for a Go program.
	Go *GoProgram
}

// OwnedFile is a file as a distribution's package installed it.
type OwnedFile struct {
	Path, Checksum string
}

// Format is a kind of file that the scanner reads.
type Format string

// The formats.
const (
	OSRelease      Format = "os-release"
	Dpkg           Format = "dpkg"
	Apk            Format = "apk"
	RPM            Format = "RPM"
	RPMManifest    Format = "RPM manifest"
	RPMLog         Format = "RPM log"
	FileList       Format = "file list"
	Executable     Format = "executable"
	PythonMetadata Format = "Python metadata"
	PythonEgg      Format = "Python egg"
	PackageJSON    Format = "package.json"
	YarnArchive    Format = "Yarn archive"
	JavaArchive    Format = "Java archive"
	PomProperties  Format = "pom.properties"
	Chisel         Format = "Chisel manifest"
	Gemspec        Format = "gem specification"
	ComposerList   Format = "Composer list"
	DotNetList     Format = ".NET list"
	CondaRecord    Format = "conda record"
	// Archive is a zip file that is known as one by its content alone.
	Archive Format = "archive"
)

// Kind is how a package is packaged. Its value is the type in a package URL.
type Kind string

// The kinds.
const (
	KindDeb      Kind = "deb"
	KindApk      Kind = "apk"
	KindRPM      Kind = "rpm"
	KindGo       Kind = "golang"
	KindCargo    Kind = "cargo"
	KindPyPI     Kind = "pypi"
	KindNpm      Kind = "npm"
	KindMaven    Kind = "maven"
	KindGem      Kind = "gem"
	KindComposer Kind = "composer"
	KindNuGet    Kind = "nuget"
	KindConda    Kind = "conda"
	// KindProgram is a server or runtime that was identified from its executable.
	KindProgram Kind = "generic"
)

func (k Kind) isOSPackage() bool { return k == KindDeb || k == KindApk || k == KindRPM }

// ecosystem is empty for conda's packages and a distribution's, as theirs depends on more.
func (k Kind) ecosystem() string {
	switch k {
	case KindGo:
		return "Go"
	case KindCargo:
		return "crates.io"
	case KindPyPI:
		return "PyPI"
	case KindNpm:
		return "npm"
	case KindMaven:
		return "Maven"
	case KindGem:
		return "RubyGems"
	case KindComposer:
		return "Packagist"
	case KindNuGet:
		return "NuGet"
	case KindProgram:
		return program.Ecosystem
	default:
		return ""
	}
}

// Package is one installed package.
type Package struct {
	Kind Kind
	// Version includes the epoch, if there is one.
	Name, Version string
	// Source and SourceVersion are what a distribution built the package from. For others
	// they repeat Name and Version.
	Source, SourceVersion string
	Architecture          string
	// Module is the label of an RPM's module stream.
	Module string
	// Guesses are further names that a jar with no Maven identity may go by, or a conda package's name on PyPI.
	Guesses []string
	// VendorMaintains means that its maintainer is the program's vendor, and not the distribution.
	VendorMaintains bool
}

func newPackage(kind Kind, name, version string) Package {
	return Package{Kind: kind, Name: name, Version: version, Source: name, SourceVersion: version}
}
