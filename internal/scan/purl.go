package scan

import (
	"cmp"
	"maps"
	"path"
	"strconv"
	"strings"

	"github.com/package-url/packageurl-go"
)

// purlNamespaces are those that differ from the distribution's ID.
var purlNamespaces = map[string]string{"rhel": "redhat", "sles": "suse", "opensuse-leap": "opensuse", "opensuse-tumbleweed": "opensuse"}

// PURL returns the package URL of a package that was built for a release.
func (p Package) PURL(release Release) string {
	url := packageurl.PackageURL{Type: string(p.Kind), Name: p.Name, Version: p.Version}
	switch p.Kind {
	case KindDeb, KindApk, KindRPM:
		url.Namespace = cmp.Or(purlNamespaces[release.ID], strings.ToLower(release.ID), "unknown")
		url.Qualifiers = p.purlQualifiers(release)
		if p.Kind == KindRPM {
			_, url.Version = SplitEpoch(p.Version)
		}
	case KindGo:
		url.Namespace, url.Name = path.Split(p.Name)
		url.Version = p.GoVersion()
	case KindNpm, KindComposer:
		url.Namespace, url.Name = path.Split(p.Name)
	case KindMaven:
		url.Namespace, url.Name, _ = strings.Cut(p.Name, ":")
	case KindPyPI:
		url.Name = strings.ReplaceAll(strings.ToLower(p.Name), "_", "-")
	case KindCargo, KindGem, KindNuGet, KindConda, KindProgram:
	}
	url.Namespace = strings.TrimSuffix(url.Namespace, "/")
	return url.ToString()
}

// GoVersion returns a Go module's version as Go writes it.
func (p Package) GoVersion() string {
	if p.Name == goStandardLibrary || p.Version == "" {
		return p.Version
	}
	return "v" + p.Version
}

func (p Package) purlQualifiers(release Release) packageurl.Qualifiers {
	values := map[string]string{"arch": p.Architecture, "distro": strings.Trim(release.ID+"-"+release.Version, "-"), "rpmmod": p.Module}
	switch {
	case p.Kind == KindRPM:
		_, version := SplitEpoch(p.SourceVersion)
		values["upstream"] = p.Source + "-" + version + ".src.rpm"
		if epoch, _ := SplitEpoch(p.Version); epoch > 0 {
			values["epoch"] = strconv.FormatUint(epoch, 10)
		}
	case p.SourceVersion != p.Version:
		values["upstream"] = p.Source + "@" + p.SourceVersion
	case p.Source != p.Name:
		values["upstream"] = p.Source
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return packageurl.QualifiersFromMap(values)
}
