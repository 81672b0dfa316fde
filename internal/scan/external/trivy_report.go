package external

import (
	"cmp"
	"path"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate/policy"
)

type trivyReport struct {
	SchemaVersion int
	Metadata      struct {
		ImageID digest.Digest
		OS      struct {
			Family, Name string
			EOSL         bool
		}
	}
	Results []trivyResult
}

// trivyResult is the distribution's packages, one program's, or all of one language's.
type trivyResult struct {
	Target, Class, Type string
	Packages            []struct {
		Name, SrcName string
		Repository    struct{ Class string }
	}
	Vulnerabilities []struct {
		VulnerabilityID                          string
		VendorIDs                                []string
		PkgName, PkgPath                         string
		InstalledVersion, FixedVersion, Severity string
	}
}

func parseTrivyReport(data []byte, config digest.Digest) (trivyReport, error) {
	report, err := decodeReport[trivyReport](data)
	switch {
	case err != nil:
		return report, err
	case report.SchemaVersion != 2:
		return report, unknownSchema(report.SchemaVersion)
	default:
		return report, checkSubject(report.Metadata.ImageID, config)
	}
}

func (r trivyReport) tally(database trivyDatabase) (s tally, err error) {
	s.built = database.built
	os := system{r.Metadata.OS.Family, r.Metadata.OS.Name}
	systemPackages := 0
	var reported []policy.Finding
	for _, result := range r.Results {
		location := result.Target
		if result.Class == "os-pkgs" {
			location = os.distribution().database
			systemPackages += result.countSystem(&s, os, database)
		} else if len(result.Packages) > 0 {
			language := languageOf(result.Type)
			s.count(language.ecosystem, len(result.Packages), database.coversLanguage(language))
		}
		reported = append(reported, result.findings(location)...)
	}
	// Trivy leaves out the packages of a distribution that it can't name, and says only "none".
	if os.id == "none" {
		os = system{}
		systemPackages = 1
	}
	s.noteSystem(os, systemPackages, r.Metadata.OS.EOSL)
	s.findings, err = mergeAliases(reported)
	return s, err
}

// countSystem returns how many of the distribution's packages Trivy checked. It lists
// those that other vendors built, but passes over them.
func (r trivyResult) countSystem(s *tally, os system, database trivyDatabase) int {
	skipped := 0
	for _, pkg := range r.Packages {
		if pkg.Repository.Class == "third-party" {
			skipped++
		}
	}
	s.packages += skipped
	if skipped > 0 {
		s.notCovered = append(s.notCovered, "Trivy passes over "+text.Count(skipped, "package")+" that the distribution didn't build")
	}
	checked := len(r.Packages) - skipped
	if checked > 0 {
		s.count(os.ecosystem(), checked, database.coversSystem(os))
	}
	return checked
}

func (r trivyResult) findings(location string) []policy.Finding {
	sources := map[string]string{}
	for _, pkg := range r.Packages {
		sources[pkg.Name] = pkg.SrcName
	}
	var findings []policy.Finding
	for _, v := range r.Vulnerabilities {
		findings = append(findings, policy.Finding{
			ID: v.VulnerabilityID, Aliases: v.VendorIDs, Package: v.PkgName, Source: sources[v.PkgName],
			Path:    path.Join("/", cmp.Or(v.PkgPath, location)),
			Version: v.InstalledVersion, Fixed: v.FixedVersion, Severity: severityOf(v.Severity),
		})
	}
	return findings
}
