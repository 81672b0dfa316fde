package scan

import (
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/scan/osv"
)

// Release is what os-release says.
type Release struct {
	// ID, Version and Title are its ID, VERSION_ID and VERSION.
	ID, Version, Title string
}

func (r *Release) readLine(line string) {
	key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
	value = fmt.Sprintf("%.100s", strings.Trim(value, `"'`))
	switch key {
	case "ID":
		r.ID = value
	case "VERSION_ID":
		r.Version = value
	case "VERSION":
		r.Title = value
	}
}

// distribution is how OSV files the advisories of one.
type distribution struct {
	kind   Kind
	family string
	// release gives what follows the family's name, or "" if os-release doesn't say. It is nil
	// where there are no releases.
	release func(Release) string
	// namesBinaries means that records may name a package itself instead of its source.
	namesBinaries bool
	// lacksEpochs means that records leave epochs out, so any would outrank every fix.
	lacksEpochs bool
}

// distributions are by their ID in lower case.
var distributions = map[string]distribution{
	"debian": {kind: KindDeb, family: "Debian", release: majorOf},
	"ubuntu": {kind: KindDeb, family: "Ubuntu", release: ubuntuRelease},

	"alpine":                       {kind: KindApk, family: "Alpine", release: alpineRelease},
	"wolfi":                        {kind: KindApk, family: "Wolfi", namesBinaries: true},
	"chainguard":                   {kind: KindApk, family: "Chainguard", namesBinaries: true},
	"minimos":                      {kind: KindApk, family: "MinimOS", namesBinaries: true},
	"alpaquita":                    {kind: KindApk, family: "Alpaquita", release: prefixed("")},
	"bellsoft-hardened-containers": {kind: KindApk, family: "BellSoft Hardened Containers", release: prefixed("")},

	"rhel":                {kind: KindRPM, family: "Red Hat", release: redHatRelease, namesBinaries: true},
	"almalinux":           {kind: KindRPM, family: "AlmaLinux", release: majorOf, namesBinaries: true},
	"rocky":               {kind: KindRPM, family: "Rocky Linux", release: majorOf},
	"ol":                  {kind: KindRPM, family: osv.OracleLinux, release: majorOf, namesBinaries: true},
	"opensuse-leap":       {kind: KindRPM, family: "openSUSE", release: prefixed("Leap "), lacksEpochs: true},
	"opensuse-tumbleweed": {kind: KindRPM, family: "openSUSE", release: func(Release) string { return "Tumbleweed" }, lacksEpochs: true},
	"sles":                {kind: KindRPM, family: "SUSE", release: suseRelease, lacksEpochs: true},
	"sle-micro":           {kind: KindRPM, family: "SUSE", release: prefixed("Linux Enterprise Micro "), lacksEpochs: true},
	"sl-micro":            {kind: KindRPM, family: "SUSE", release: prefixed("Linux Micro "), lacksEpochs: true},
	"azurelinux":          {kind: KindRPM, family: azureLinux, release: majorOf, lacksEpochs: true},
	"mariner":             {kind: KindRPM, family: azureLinux, release: majorOf, lacksEpochs: true},
	"mageia":              {kind: KindRPM, family: "Mageia", release: majorOf, lacksEpochs: true},
	"openeuler":           {kind: KindRPM, family: "openEuler", release: openEulerRelease, lacksEpochs: true},
}

const azureLinux = "Azure Linux"

func (r Release) distribution() distribution { return distributions[strings.ToLower(r.ID)] }

// ecosystem returns OSV's name for the release, if its packages are of the given kind.
func (r Release) ecosystem(kind Kind) (string, error) {
	switch d := r.distribution(); {
	case r.ID == "":
		return "", fmt.Errorf("it has %s packages, but no os-release says which distribution they are from", kind)
	case d.kind == kind && d.release == nil:
		return d.family, nil
	case d.kind == kind && r.Version != "" && d.release(r) != "":
		return d.family + ":" + d.release(r), nil
	default:
		return "", fmt.Errorf("%s packages on %q are not covered: OSV has no advisories for them", kind, strings.TrimSpace(r.ID+" "+r.Version))
	}
}

func majorOf(r Release) string {
	major, _, _ := strings.Cut(r.Version, ".")
	return major
}

func prefixed(product string) func(Release) string {
	return func(r Release) string { return product + r.Version }
}

func redHatRelease(r Release) string { return "enterprise_linux:" + majorOf(r) }

func alpineRelease(r Release) string {
	if parts := strings.Split(r.Version, "."); len(parts) >= 2 {
		return "v" + parts[0] + "." + parts[1]
	}
	return ""
}

func ubuntuRelease(r Release) string {
	if year, isApril := strings.CutSuffix(r.Version, ".04"); isApril && strings.TrimRight(year, "02468") != year {
		return r.Version + ":LTS"
	}
	return r.Version
}

// suseRelease writes 15.5 as 15 SP5. From 16 on there are no service packs.
func suseRelease(r Release) string {
	const product = "Linux Enterprise Server "
	switch major, minor, _ := strings.Cut(r.Version, "."); {
	case major != "12" && major != "15":
		return product + r.Version
	case minor == "" || minor == "0":
		return product + major
	default:
		return product + major + " SP" + minor
	}
}

// openEulerRelease writes "22.03 (LTS-SP4)" as 22.03-LTS-SP4.
func openEulerRelease(r Release) string {
	return strings.Join(strings.FieldsFunc(r.Title, func(c rune) bool { return strings.ContainsRune(" ()", c) }), "-")
}
