package scan

import (
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/osv"
	"github.com/outfit/outfit/internal/policy"
)

// Assess looks each package up in the advisories.
func (inv Inventory) Assess(platform string, db *osv.Database) policy.Assessment {
	a := policy.Assessment{
		Platform: platform, Packages: len(inv.Installed),
		Gaps: slices.Clone(inv.Gaps), AdvisoryDates: map[string]time.Time{},
		NoAdvisories: len(inv.Installed) > 0 && db.Empty(),
	}
	for _, pkg := range inv.Installed {
		if db.Covers(pkg.Ecosystem) {
			a.AdvisoryDates[osv.Family(pkg.Ecosystem)] = db.Date(pkg.Ecosystem)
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
	return a
}
