package external

import (
	"path"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/gate/policy"
)

const grypeSample = `{"matches": [
{"vulnerability": {"id": "CVE-2099-1", "severity": "Negligible", "fix": {"versions": ["3.1"]}, "advisories": [{"id": "DSA-1-1"}]},
 "relatedVulnerabilities": [{"id": "CVE-2099-1", "severity": "Unknown"}],
 "artifact": {"name": "libssl3", "version": "3.0", "upstreams": [{"name": "openssl"}], "locations": [
  {"path": "/usr/share/doc/libssl3/copyright"}, {"path": "/var/lib/dpkg/status", "annotations": {"evidence": "primary"}}, {"path": "/other"}]}},
{"vulnerability": {"id": "GHSA-a", "severity": "Medium"}, "relatedVulnerabilities": [{"id": "CVE-2099-2", "severity": "Critical"}],
 "artifact": {"name": "stdlib", "version": "go1.20", "locations": [{"path": "/opt/app"}]}}],
"source": {"target": {"imageID": "CONFIG"}}, "distro": {"name": "debian", "version": "12.4"},
"descriptor": {"db": {"status": {"schemaVersion": "v6.1.4", "built": "2026-03-01T00:00:00Z", "valid": true}, "providers": {"nvd": {}}}}}`

const grypePackagesSample = `{"specVersion": "1.6", "metadata": {"component": {"version": "MANIFEST"}}, "components": [
{"type": "library", "name": "libssl3", "properties": [{"name": "syft:package:type", "value": "deb"}]},
{"type": "library", "name": "stdlib", "properties": [{"name": "syft:package:type", "value": "go-module"}]},
{"type": "library", "name": "pad", "properties": [{"name": "syft:package:type", "value": "npm"}]},
{"type": "application", "name": "redis", "properties": [{"name": "syft:package:type", "value": "binary"}]},
{"type": "operating-system", "name": "debian"}, {"type": "file", "name": "/opt/app"}]}`

const grypeSearches = `case "$*" in
*npm*) echo 'unable to fetch CPE records: query limit reached' >&2; exit 1;;
*--pkg*) echo '[{"packages": [{"os": {"version": "22.4"}}]}]';;
*) echo 'unable to fetch package records: query limit reached' >&2; exit 1;;
esac`

func (r *rig) grype(searches string, replacements ...string) assessor {
	edit := strings.NewReplacer(replacements...)
	r.write("report", edit.Replace(grypeSample))
	r.write("packages", edit.Replace(grypePackagesSample))
	r.install("grype", `if [ "$1" != db ]; then cp $rig/packages packages.json; exec cat $rig/report; fi; echo >>$rig/searches; `+searches)
	return NewGrype(r.options)
}

func TestGrypesReportsBecomeAnAssessment(t *testing.T) {
	r := newRig(t)
	grype := r.grype(grypeSearches)
	for range 2 {
		expect(t, r.assess(grype), policy.Assessment{
			Platform: "linux/amd64", Packages: 4,
			Findings: []policy.Finding{
				{ID: "CVE-2099-1", Aliases: []string{"DSA-1-1"}, Package: "libssl3", Source: "openssl", Path: "/var/lib/dpkg/status", Version: "3.0", Fixed: "3.1", Severity: policy.Low},
				{ID: "CVE-2099-2", Aliases: []string{"GHSA-a"}, Package: "stdlib", Path: "/opt/app", Version: "go1.20", Severity: policy.Critical},
			},
			Covered: []policy.Covered{
				{Ecosystem: "Debian:12", Packages: 1, AdvisoryDate: built}, {Ecosystem: "Go", Packages: 1, AdvisoryDate: built},
				{Ecosystem: "NVD", Packages: 1, AdvisoryDate: built},
			},
			Gaps:    []string{"the scanner's database has no record at all for npm"},
			Lacking: []policy.Covered{{Ecosystem: "npm", AdvisoryDate: built}},
		})
	}
	expect(t, len(r.read("searches")), 3)

	r.grype("echo []", "2026-03-01", "2026-03-02")
	if got := r.assess(grype); len(got.Covered) != 1 {
		t.Errorf("a new database is taken to cover what the old one did: %+v", got)
	}
}

func TestGrypeCoversAReleaseOnlyIfItsDatabaseDoes(t *testing.T) {
	r := newRig(t)
	for _, test := range []struct{ old, replacement, gap string }{
		{`"debian", "version": "12.4"`, `"ubuntu", "version": "22.04"`, ""},
		{`"debian", "version": "12.4"`, `"ubuntu", "version": "22.10"`, "no record at all for Ubuntu:22.10"},
		{`"12.4"`, `""`, "no record at all for debian (no numbered release)"},
		{`"nvd"`, `"debian"`, "no record at all for NVD"},
	} {
		gaps := strings.Join(r.assess(r.grype(grypeSearches, test.old, test.replacement, `"npm"`, `"go-module"`)).Gaps, "; ")
		if !strings.Contains(gaps, test.gap) || (gaps == "") != (test.gap == "") {
			t.Errorf("%s: got %q, want %q", test.replacement, gaps, test.gap)
		}
	}
	ended := r.grype(grypeSearches, `"source"`, `"alertsByPackage": [{"alerts": [{"type": "distro-eol"}]}], "source"`)
	expect(t, r.assess(ended).Lifetimes, []policy.Lifetime{{Name: "debian 12.4"}})
}

func TestGrypeFailsUnlessEveryPartOfItsAnswerIsThere(t *testing.T) {
	r := newRig(t)
	r.fails(r.grype(grypeSearches, `"matches"`, `"results"`), "no list of matches")
	r.fails(r.grype(grypeSearches, `"valid": true`, `"valid": false`), "grype db update")
	r.fails(r.grype(grypeSearches, "MANIFEST", "CONFIG"), "listing its packages: its report is about")
	r.fails(r.grype(grypeSearches, `"1.6"`, `"2.0"`), "listing its packages", "unknown schema version")
	r.fails(r.grype("echo disk error >&2; exit 1"), "asking what its database covers", "| disk error")
	r.fails(r.grype("true"), "asking what its database covers", "gave no report")
	r.install("grype", "cat $rig/report")
	r.fails(NewGrype(r.options), "listing its packages: it gave no report")
}

func FuzzGrypeReports(f *testing.F) {
	f.Add([]byte(grypeSample))
	f.Add([]byte(grypePackagesSample))
	f.Fuzz(func(t *testing.T, data []byte) {
		if packages, err := parseGrypePackages(data, "MANIFEST"); err == nil && len(packages[""]) > 0 {
			t.Errorf("packages with no type would match any record: %v", packages)
		}
		report, err := parseGrypeReport(data, "CONFIG")
		if err != nil {
			return
		}
		findings, err := report.findings()
		if err == nil && len(report.Matches) > 0 && len(findings) == 0 {
			t.Error("the matches were lost")
		}
		for _, finding := range findings {
			if finding.ID == "" || finding.Path != "" && !path.IsAbs(finding.Path) {
				t.Errorf("got %+v", finding)
			}
		}
	})
}
