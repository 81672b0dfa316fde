package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/osv-scalibr/semantic"

	"github.com/outfit/outfit/internal/base/text"
)

// Upgrade is one change to an image, and the blocking findings that it clears.
type Upgrade struct {
	// Package is the source package, if there is one.
	Package string `json:"package"`
	Path    string `json:"path"`
	// To is the lowest version with all the fixes. It is empty for findings that no version fixes.
	To string `json:"to"`
	// Clears has each vulnerability once, worst first.
	Clears []string `json:"clears"`
	// Findings are those of every binary package and platform, worst first.
	Findings []Finding `json:"-"`
}

// versionOrders has the ecosystem whose order a package URL's type follows. Other types follow SemVer.
var versionOrders = map[string]string{
	"apk": "Alpine", "composer": "Packagist", "conda": "PyPI", "deb": "Debian", "gem": "RubyGems",
	"maven": "Maven", "nuget": "NuGet", "pypi": "PyPI", "rpm": "Red Hat",
}

// upgradesFor groups findings, and keeps their order.
func upgradesFor(blocking []Finding) []Upgrade {
	type key struct {
		pkg, path        string
		fixable, malware bool
	}
	var upgrades []Upgrade
	index := map[key]int{}
	for _, f := range blocking {
		k := key{cmp.Or(f.Source, f.Package), f.Path, f.Fixed != "", f.Fixed == "" && f.IsMalware()}
		if _, seen := index[k]; !seen {
			index[k] = len(upgrades)
			upgrades = append(upgrades, Upgrade{Package: k.pkg, Path: k.path})
		}
		upgrade := &upgrades[index[k]]
		upgrade.Findings = append(upgrade.Findings, f)
	}
	for i := range upgrades {
		upgrades[i].summarise()
	}
	return upgrades
}

func (u *Upgrade) summarise() {
	ids := map[string]bool{}
	fixes := map[string]bool{}
	for _, f := range u.Findings {
		if !ids[f.ID] {
			ids[f.ID] = true
			u.Clears = append(u.Clears, f.ID)
		}
		fix := f.nearestFix()
		if !fixes[fix] && (u.To == "" || f.compareVersions(fix, u.To) > 0) {
			u.To = fix
		}
		fixes[fix] = true
	}
}

// nearestFix chooses among the fixes that Trivy and Grype list, one for each release line.
func (f Finding) nearestFix() string {
	fixes := strings.Split(f.Fixed, ", ")
	if len(fixes) == 1 {
		return f.Fixed
	}
	slices.SortFunc(fixes, f.compareVersions)
	for _, fix := range fixes {
		if f.compareVersions(fix, f.Version) > 0 {
			return fix
		}
	}
	return fixes[len(fixes)-1]
}

// compareVersions orders two versions of the finding's package. Versions that it can't read go by their text.
func (f Finding) compareVersions(a, b string) int {
	if f.purlType() == "golang" { // Grype writes go1.22.1
		a = strings.TrimPrefix(a, "go")
		b = strings.TrimPrefix(b, "go")
	}
	parsed, err := semantic.Parse(a, cmp.Or(versionOrders[f.purlType()], "npm"))
	if err != nil {
		return strings.Compare(a, b)
	}
	order, err := parsed.CompareStr(b)
	if err != nil {
		return strings.Compare(a, b)
	}
	return order
}

// String returns "upgrade openssl to 3.0.13 clears 2 findings", or what to do if there is no fix.
func (u Upgrade) String() string {
	findings := text.Count(len(u.Clears), "finding")
	switch {
	case u.To != "":
		return fmt.Sprintf("upgrade %s to %s clears %s", u.Package, u.target(), findings)
	case u.Findings[0].IsMalware():
		return fmt.Sprintf("remove %s, which is malware", u.Package)
	default:
		return fmt.Sprintf("%s has no fix yet for %s", u.Package, findings)
	}
}

// target returns To, with any note on that fix.
func (u Upgrade) target() string {
	for _, f := range u.Findings {
		if f.FixNote != "" && f.nearestFix() == u.To {
			return fmt.Sprintf("%s (%s)", u.To, f.FixNote)
		}
	}
	return u.To
}

// Layers returns those that brought the package, lowest first. Where platforms share a number, the first stands for all.
func (u Upgrade) Layers() []Layer {
	var layers []Layer
	for _, f := range u.Findings {
		known := slices.ContainsFunc(layers, func(l Layer) bool { return l.Number == f.Layer.Number })
		if !known && f.Layer.Number != 0 {
			layers = append(layers, f.Layer)
		}
	}
	slices.SortFunc(layers, func(a, b Layer) int { return cmp.Compare(a.Number, b.Number) })
	return layers
}
