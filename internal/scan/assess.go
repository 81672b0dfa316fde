package scan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/scan/program"
)

// kernelHeaders matches the packages that describe a kernel, and hold none.
var kernelHeaders = regexp.MustCompile(`^(linux-libc-dev(-.+-cross)?|linux-glibc-devel|linux-(.+-)?headers(-.+)?|kernel-(.+-)?(headers|devel))$`)

// Target is one platform of an image, at the time of its verdict.
type Target struct {
	Platform string
	Config   v1.ImageConfig
	Now      time.Time
}

type answer struct {
	query osv.Query
	flaws []osv.Vulnerability
	err   error
}

// Assess looks each package up in the advisories.
func (inv Inventory) Assess(target Target, db *osv.Database) policy.Assessment {
	a := policy.Assessment{
		Platform:     target.Platform,
		Packages:     len(inv.Installed),
		Gaps:         slices.Clone(inv.Gaps),
		NotCovered:   slices.Clone(inv.NotCovered),
		NoAdvisories: len(inv.Installed) > 0 && db.Empty(),
		Lifetimes:    inv.Lifetimes(),
		Unidentified: inv.UnidentifiedStart(target.Config, func(c Command) bool { return inv.lacksOwnVersion(c.Path, db) }),
	}
	answers, count := inv.lookUp(target.Platform, db)
	a.Findings = slices.Grow(a.Findings, count)
	for i, pkg := range inv.Installed {
		first := len(a.Findings)
		for _, found := range answers[i] {
			q := found.query
			faults, _ := errors.AsType[osv.Faults](found.err) // any other error is the database's own
			for _, fault := range faults {
				finding := inv.findingIn(pkg, q, osv.Vulnerability{ID: fault.ID, Aliases: fault.Aliases}, target.Now)
				a.InvalidAdvisories = append(a.InvalidAdvisories, policy.InvalidAdvisory{Finding: finding, Problem: fault.Problem})
			}
			earlier := len(a.Findings)
			for _, flaw := range found.flaws {
				a.Findings = withFinding(a.Findings, first, earlier, inv.findingIn(pkg, q, flaw, target.Now))
			}
		}
		inv.locate(a.Findings[first:], pkg)
	}
	inv.addCoverage(&a, db)
	return a
}

// lookUp returns the answers to each package's queries, and how many vulnerabilities they have in all.
func (inv Inventory) lookUp(platform string, db *osv.Database) (answers [][]*answer, count int) {
	answers = make([][]*answer, len(inv.Installed))
	// Many packages share a source, and many programs a module.
	asked := make(map[osv.Query]*answer, len(inv.Installed))
	for i, pkg := range inv.Installed {
		for _, q := range inv.queries(pkg, platform) {
			found := asked[q]
			if found == nil {
				found = &answer{query: q}
				found.flaws, found.err = db.Find(q)
				asked[q] = found
			}
			answers[i] = append(answers[i], found)
			count += len(found.flaws)
		}
	}
	return answers, count
}

func (inv Inventory) addCoverage(a *policy.Assessment, db *osv.Database) {
	counts := map[string]int{}
	for _, pkg := range inv.Installed {
		counts[pkg.Ecosystem]++
		release, isUpstream := pkg.judgedAsUpstream()
		if isUpstream && db.Covers(pkg.Ecosystem) && !db.Knows(osv.Query{Ecosystem: pkg.Ecosystem, Name: release.Name}) {
			a.NotCovered = append(a.NotCovered, fmt.Sprintf("%s %s, as the advisories have no record of any version of it", pkg.Name, pkg.Version))
		}
	}
	for _, ecosystem := range slices.Sorted(maps.Keys(counts)) {
		if db.Covers(ecosystem) {
			a.Covered = append(a.Covered, policy.Covered{Ecosystem: ecosystem, Packages: counts[ecosystem], AdvisoryDate: db.Date(ecosystem)})
		} else {
			a.Gaps = append(a.Gaps, "the advisories have no record at all for "+ecosystem+inv.whyNeeded(ecosystem))
			a.Lacking = append(a.Lacking, policy.Covered{Ecosystem: ecosystem, AdvisoryDate: db.LackingSince(ecosystem)})
		}
	}
	// A chiselled image names no source packages, so it needs records that name the binary ones. The C library is the test.
	if i := slices.IndexFunc(inv.Installed, func(pkg Installed) bool { return pkg.Path == chiselManifest }); i >= 0 {
		ecosystem := inv.Installed[i].Ecosystem
		if db.Knows(osv.Query{Ecosystem: ecosystem, Name: "glibc"}) && !db.Knows(osv.Query{Ecosystem: ecosystem, Name: "libc6", OtherName: "libc6"}) {
			a.Gaps = append(a.Gaps, "it is chiselled, and the advisories for "+ecosystem+" don't name binary packages; import Ubuntu's feed again")
		}
	}
}

// whyNeeded explains the one feed whose name doesn't say what in the image it is for.
func (inv Inventory) whyNeeded(ecosystem string) string {
	i := slices.IndexFunc(inv.Installed, func(pkg Installed) bool { return pkg.Ecosystem == ecosystem })
	if ecosystem != program.Ecosystem || i < 0 {
		return ""
	}
	return fmt.Sprintf(", the feed that judges %s %s", inv.Installed[i].Name, inv.Installed[i].Version)
}

// withFinding adds a finding, or merges it with the same one in findings[start:end], which the package has under another name.
func withFinding(findings []policy.Finding, start, end int, finding policy.Finding) []policy.Finding {
	i := slices.IndexFunc(findings[start:end], func(f policy.Finding) bool { return f.ID == finding.ID })
	if i < 0 {
		return append(findings, finding)
	}
	switch known := &findings[start+i]; {
	case finding.NotAffected != "":
	case known.NotAffected != "":
		*known = finding
	default:
		known.Severity = max(known.Severity, finding.Severity)
		if known.Fixed == "" {
			known.Fixed = finding.Fixed
			known.FixNote = finding.FixNote
		}
	}
	return findings
}

func (inv Inventory) findingIn(pkg Installed, q osv.Query, flaw osv.Vulnerability, now time.Time) policy.Finding {
	finding := policy.Finding{
		ID:          flaw.ID,
		Aliases:     flaw.Aliases,
		Package:     pkg.Name,
		Path:        pkg.Path,
		Version:     pkg.Version,
		Fixed:       flaw.Fixed,
		Severity:    flaw.Severity,
		NotAffected: cmp.Or(flaw.NotAffected, inv.notAffected(pkg, flaw)),
	}
	if pkg.Kind == KindMaven { // the advisory has settled which guess was right
		finding.Package = q.Name
		pkg.Name = q.Name
	} else if pkg.Source != pkg.Name {
		finding.Source = pkg.Source
	}
	if flaw.Subscription != "" {
		finding.FixNote = "needs " + flaw.Subscription
	}
	// Upstream decides which of the lines that it supports need a fix, and leaving one isn't an update.
	if release, isUpstream := pkg.judgedAsUpstream(); isUpstream && flaw.Fixed != "" {
		if line, supported := release.SupportedLine(now); supported && !program.InLine(flaw.Fixed, line) {
			finding.Fixed = ""
			finding.FixNote = fmt.Sprintf("%s has one, but the supported line %s doesn't", flaw.Fixed, line)
		}
	}
	return finding
}

// notAffected returns why a flaw in a package's source isn't in what the image has of it, or "".
func (inv Inventory) notAffected(pkg Installed, flaw osv.Vulnerability) string {
	switch {
	case pkg.Kind == KindGo:
		return inv.GoPrograms[pkg.Path].notAffected(pkg.Name, flaw.Imports)
	case pkg.Kind.isOSPackage() && kernelHeaders.MatchString(pkg.Name):
		return "it has only the kernel's headers, and a container runs on its host's kernel"
	default:
		return ""
	}
}
