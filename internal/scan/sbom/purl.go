package sbom

import (
	"cmp"
	"maps"
	"path"
	"strconv"
	"strings"

	"github.com/package-url/packageurl-go"

	"github.com/outfit/outfit/internal/scan"
)

// vendors are the namespaces that differ from the distribution's ID.
var vendors = map[string]string{"rhel": "redhat", "sles": "suse", "opensuse-leap": "opensuse", "opensuse-tumbleweed": "opensuse"}

func packageURL(pkg scan.Package, release scan.Release) string {
	url := packageurl.PackageURL{Type: string(pkg.Kind), Name: pkg.Name, Version: pkg.Version}
	switch pkg.Kind {
	case scan.KindDeb, scan.KindApk, scan.KindRPM:
		url.Namespace = cmp.Or(vendors[release.ID], strings.ToLower(release.ID), "unknown")
		url.Qualifiers = qualifiers(pkg, release)
		if pkg.Kind == scan.KindRPM {
			_, url.Version = scan.SplitEpoch(pkg.Version)
		}
	case scan.KindGo:
		url.Namespace, url.Name = path.Split(pkg.Name)
		url.Version = goVersion(pkg)
	case scan.KindNpm, scan.KindComposer:
		url.Namespace, url.Name = path.Split(pkg.Name)
	case scan.KindMaven:
		url.Namespace, url.Name, _ = strings.Cut(pkg.Name, ":")
	case scan.KindPyPI:
		url.Name = strings.ReplaceAll(strings.ToLower(pkg.Name), "_", "-")
	case scan.KindCargo, scan.KindGem, scan.KindNuGet, scan.KindConda, scan.KindProgram:
	}
	url.Namespace = strings.TrimSuffix(url.Namespace, "/")
	return url.ToString()
}

func goVersion(pkg scan.Package) string {
	if pkg.Name == "stdlib" {
		return pkg.Version
	}
	return "v" + pkg.Version
}

func qualifiers(pkg scan.Package, release scan.Release) packageurl.Qualifiers {
	values := map[string]string{"arch": pkg.Architecture, "distro": strings.Trim(release.ID+"-"+release.Version, "-"), "rpmmod": pkg.Module}
	switch {
	case pkg.Kind == scan.KindRPM:
		_, version := scan.SplitEpoch(pkg.SourceVersion)
		values["upstream"] = pkg.Source + "-" + version + ".src.rpm"
		if epoch, _ := scan.SplitEpoch(pkg.Version); epoch > 0 {
			values["epoch"] = strconv.FormatUint(epoch, 10)
		}
	case pkg.SourceVersion != pkg.Version:
		values["upstream"] = pkg.Source + "@" + pkg.SourceVersion
	case pkg.Source != pkg.Name:
		values["upstream"] = pkg.Source
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return packageurl.QualifiersFromMap(values)
}

func (s Subject) packageURL() string {
	return packageurl.NewPackageURL(packageurl.TypeOCI, "", strings.ToLower(path.Base(s.Name)), s.Digest.String(), nil, "").ToString()
}
