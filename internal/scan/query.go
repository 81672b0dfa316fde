package scan

import (
	"strings"

	"github.com/outfit/outfit/internal/scan/osv"
)

// queries returns each name and version by which advisories may know a package.
func (inv Inventory) queries(pkg Installed, platform string) []osv.Query {
	own := osv.Query{Ecosystem: pkg.Ecosystem, Name: pkg.Name, Version: pkg.Version}
	release, isUpstream := pkg.judgedAsUpstream()
	switch {
	case isUpstream:
		return []osv.Query{{Ecosystem: pkg.Ecosystem, Name: release.Name, Version: release.Version}}
	case pkg.Kind == KindNuGet:
		own.OtherName = strings.ToLower(pkg.Name)
	case pkg.Path == chiselManifest, pkg.Donated && pkg.Donor.ID == "ubuntu" && pkg.Source == pkg.Name: // the donor may be chiselled
		own.OtherName = pkg.Name
	case pkg.Kind.isOSPackage():
		return inv.ReleaseOf(pkg).distribution().queries(pkg, platform)
	}
	queries := []osv.Query{own}
	for _, name := range pkg.Guesses {
		queries = append(queries, osv.Query{Ecosystem: pkg.Ecosystem, Name: name, Version: pkg.Version})
	}
	return queries
}

// stream returns nodejs:20 for the module label nodejs:20:9040020240419140200:rhel9.
func (p Package) stream() string {
	parts := strings.SplitN(p.Module, ":", 3)
	return strings.Join(parts[:min(len(parts), 2)], ":")
}

func (d distribution) queries(pkg Installed, platform string) []osv.Query {
	own := osv.Query{Ecosystem: pkg.Ecosystem, Name: pkg.Name, Version: pkg.Version, Stream: pkg.stream()}
	source := osv.Query{Ecosystem: pkg.Ecosystem, Name: pkg.Source, Version: pkg.SourceVersion, Stream: pkg.stream()}
	if d.family == osv.OracleLinux {
		var queries []osv.Query
		for _, name := range oracleNames(pkg.Package, platform) {
			own.Name = name
			queries = append(queries, own)
		}
		return queries
	}
	if d.lacksEpochs {
		_, source.Version = SplitEpoch(source.Version)
	}
	if d.family == azureLinux { // its records also leave out the release's last part
		source.Version, _, _ = strings.Cut(source.Version, ".azl")
		source.Version, _, _ = strings.Cut(source.Version, ".cm")
	}
	_, ownVersion := SplitEpoch(own.Version)
	_, sourceVersion := SplitEpoch(source.Version)
	switch {
	case !d.namesBinaries || own == source:
		return []osv.Query{source}
	case ownVersion != sourceVersion: // the source's epoch is then anyone's guess
		return []osv.Query{own}
	default:
		return []osv.Query{own, source}
	}
}
