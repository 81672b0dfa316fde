package scan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/osv"
	"github.com/outfit/outfit/internal/policy"
)

// Assess looks each package up in the advisories.
func (inv Inventory) Assess(platform string, db *osv.Database) policy.Assessment {
	a := policy.Assessment{
		Platform: platform, Packages: len(inv.Installed),
		Gaps:         slices.Clone(inv.Gaps),
		NoAdvisories: len(inv.Installed) > 0 && db.Empty(),
	}
	counts := map[string]int{}
	for _, pkg := range inv.Installed {
		if db.Covers(pkg.Ecosystem) {
			counts[pkg.Ecosystem]++
		} else if gap := "the advisories have no record at all for " + pkg.Ecosystem; !slices.Contains(a.Gaps, gap) {
			a.Gaps = append(a.Gaps, gap)
		}
		flaws, err := db.Match(pkg.Ecosystem, pkg.Source, pkg.SourceVersion)
		if err != nil {
			a.Gaps = append(a.Gaps, fmt.Sprintf("%s can't be checked against %v", pkg.Name, err))
		}
		for _, flaw := range flaws {
			finding := policy.Finding{
				ID: flaw.ID, Aliases: flaw.Aliases, Package: pkg.Name, Path: pkg.Path,
				Version: pkg.Version, Fixed: flaw.Fixed, Severity: flaw.Severity,
			}
			if pkg.Source != pkg.Name {
				finding.Source = pkg.Source
			}
			a.Findings = append(a.Findings, finding)
		}
	}
	for _, ecosystem := range slices.Sorted(maps.Keys(counts)) {
		a.Covered = append(a.Covered, policy.Covered{Ecosystem: ecosystem, Packages: counts[ecosystem], AdvisoryDate: db.Date(ecosystem)})
	}
	return a
}
