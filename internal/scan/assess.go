package scan

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan/osv"
)

// query is a name and version by which advisories may know a package.
type query struct {
	ecosystem, name, version string
}

type answer struct {
	flaws []osv.Flaw
	err   error
}

// Assess looks each package up in the advisories.
func (inv Inventory) Assess(platform string, db *osv.Database) policy.Assessment {
	a := policy.Assessment{
		Platform: platform, Packages: len(inv.Installed),
		Gaps: slices.Clone(inv.Gaps), Unseen: slices.Clone(inv.Unseen),
		NoAdvisories: len(inv.Installed) > 0 && db.Empty(),
	}
	// Many packages share a source, and many programs a module.
	answers, counts := make(map[query]answer, len(inv.Installed)), map[string]int{}
	for _, pkg := range inv.Installed {
		counts[pkg.Ecosystem]++
		first := len(a.Findings)
		for _, q := range inv.ReleaseOf(pkg).distribution().queries(pkg, platform) {
			found, asked := answers[q]
			if !asked {
				found.flaws, found.err = db.Match(q.ecosystem, q.name, q.version)
				answers[q] = found
			}
			faults, _ := errors.AsType[osv.Faults](found.err) // any other error is the database's own
			for _, fault := range faults {
				a.InvalidAdvisories = append(a.InvalidAdvisories, policy.InvalidAdvisory{Finding: findingIn(pkg, q, osv.Flaw{ID: fault.ID, Aliases: fault.Aliases}), Problem: fault.Problem})
			}
			a.Findings = appendFindings(a.Findings, first, pkg, q, found.flaws)
		}
	}
	for _, ecosystem := range slices.Sorted(maps.Keys(counts)) {
		if db.Covers(ecosystem) {
			a.Covered = append(a.Covered, policy.Covered{Ecosystem: ecosystem, Packages: counts[ecosystem], AdvisoryDate: db.Date(ecosystem)})
		} else {
			a.Gaps = append(a.Gaps, "the advisories have no record at all for "+ecosystem)
			a.Lacking = append(a.Lacking, policy.Covered{Ecosystem: ecosystem, AdvisoryDate: db.LackingSince(ecosystem)})
		}
	}
	return a
}

// appendFindings adds the flaws that the package's findings, which start at first, don't have yet.
func appendFindings(findings []policy.Finding, first int, pkg Installed, q query, flaws []osv.Flaw) []policy.Finding {
	end := len(findings)
	for _, flaw := range flaws {
		if i := slices.IndexFunc(findings[first:end], func(f policy.Finding) bool { return f.ID == flaw.ID }); i >= 0 {
			known := &findings[first+i]
			known.Severity, known.Fixed = max(known.Severity, flaw.Severity), cmp.Or(known.Fixed, flaw.Fixed)
			continue
		}
		findings = append(findings, findingIn(pkg, q, flaw))
	}
	return findings
}

func findingIn(pkg Installed, q query, flaw osv.Flaw) policy.Finding {
	finding := policy.Finding{
		ID: flaw.ID, Aliases: flaw.Aliases, Package: pkg.Name, Path: pkg.Path,
		Version: pkg.Version, Fixed: flaw.Fixed, Severity: flaw.Severity,
	}
	if pkg.Kind == KindMaven { // the advisory has settled which guess was right
		finding.Package = q.name
	} else if pkg.Source != pkg.Name {
		finding.Source = pkg.Source
	}
	return finding
}

func (d distribution) queries(pkg Installed, platform string) []query {
	own, source := query{pkg.Ecosystem, pkg.Name, pkg.Version}, query{pkg.Ecosystem, pkg.Source, pkg.SourceVersion}
	if pkg.Kind != d.kind {
		queries := []query{own}
		for _, name := range pkg.Guesses {
			queries = append(queries, query{pkg.Ecosystem, name, pkg.Version})
		}
		return queries
	}
	if d.family == osv.OracleLinux {
		var queries []query
		for _, name := range oracleNames(pkg.Package, platform) {
			queries = append(queries, query{pkg.Ecosystem, name, pkg.Version})
		}
		return queries
	}
	if d.lacksEpochs {
		_, source.version = SplitEpoch(source.version)
	}
	if d.family == azureLinux { // its records also leave out the release's last part
		source.version, _, _ = strings.Cut(source.version, ".azl")
		source.version, _, _ = strings.Cut(source.version, ".cm")
	}
	_, ownVersion := SplitEpoch(own.version)
	switch _, sourceVersion := SplitEpoch(source.version); {
	case !d.namesBinaries || own == source:
		return []query{source}
	case ownVersion != sourceVersion: // the source's epoch is then anyone's guess
		return []query{own}
	default:
		return []query{own, source}
	}
}
