package external

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const trivySample = `{"SchemaVersion": 2, "Metadata": {"ImageID": "CONFIG", "OS": {"Family": "debian", "Name": "12.4"}}, "Results": [
{"Target": "image (debian 12.4)", "Class": "os-pkgs", "Type": "debian",
 "Packages": [{"Name": "libssl3", "SrcName": "openssl"}, {"Name": "sed", "SrcName": "sed"}, {"Name": "gh", "Repository": {"Class": "third-party"}}],
 "Vulnerabilities": [{"VulnerabilityID": "CVE-2099-1", "VendorIDs": ["DSA-1-1"], "PkgName": "libssl3", "InstalledVersion": "3.0", "FixedVersion": "3.1", "Severity": "HIGH"},
  {"VulnerabilityID": "TEMP-1", "PkgName": "sed", "InstalledVersion": "4.9", "Severity": "UNKNOWN"}]},
{"Target": "opt/app", "Class": "lang-pkgs", "Type": "gobinary", "Packages": [{"Name": "stdlib"}],
 "Vulnerabilities": [{"VulnerabilityID": "CVE-2099-2", "PkgName": "stdlib", "InstalledVersion": "v1.20.0", "Severity": "LOW"}]},
{"Target": "Node.js", "Class": "lang-pkgs", "Type": "node-pkg", "Packages": [{"Name": "pad"}],
 "Vulnerabilities": [{"VulnerabilityID": "GHSA-a", "PkgName": "pad", "PkgPath": "app/pad/package.json", "InstalledVersion": "1.0.0", "Severity": "CRITICAL"}]}]}`

func (r *rig) trivy(replacements ...string) assessor {
	r.write("report", strings.NewReplacer(replacements...).Replace(trivySample))
	r.install("trivy", "cat $rig/report")
	return NewTrivy(r.options)
}

func TestTrivysReportBecomesAnAssessment(t *testing.T) {
	r := newRig(t)
	expect(t, r.assess(r.trivy()), policy.Assessment{
		Platform: "linux/amd64", Packages: 5,
		Findings: []policy.Finding{
			{ID: "CVE-2099-1", Aliases: []string{"DSA-1-1"}, Package: "libssl3", Source: "openssl", Path: "/var/lib/dpkg/status", Version: "3.0", Fixed: "3.1", Severity: policy.High},
			{ID: "CVE-2099-2", Package: "stdlib", Path: "/opt/app", Version: "v1.20.0", Severity: policy.Low},
			{ID: "GHSA-a", Package: "pad", Path: "/app/pad/package.json", Version: "1.0.0", Severity: policy.Critical},
			{ID: "TEMP-1", Package: "sed", Path: "/var/lib/dpkg/status", Version: "4.9", Severity: policy.Unrated},
		},
		Covered:    []policy.Covered{{Ecosystem: "Debian:12", Packages: 2, AdvisoryDate: built}, {Ecosystem: "Go", Packages: 1, AdvisoryDate: built}},
		Gaps:       []string{"the scanner's database has no record at all for npm"},
		Lacking:    []policy.Covered{{Ecosystem: "npm", AdvisoryDate: built}},
		NotCovered: []string{"Trivy passes over 1 package that the distribution didn't build"},
	})
	r.fails(r.trivy(`"TEMP-1"`, `""`), "both must be named")
}

func TestTrivyCoversAReleaseOnlyIfItsDatabaseDoes(t *testing.T) {
	r := newRig(t)
	db := imagetest.Must(bbolt.Open(filepath.Join(r.folder, "db", "trivy.db"), 0o600, nil))
	imagetest.Check(errors.Join(db.Update(func(tx *bbolt.Tx) error {
		for _, name := range []string{"alpine 3.20", "ubuntu 22.04", "wolfi", "Red Hat", "amazon linux 2023", "npm::Made up"} {
			imagetest.Must(imagetest.Must(tx.CreateBucket([]byte(name))).CreateBucket([]byte("a package")))
		}
		imagetest.Must(tx.CreateBucket([]byte("debian 13")))
		products := imagetest.Must(imagetest.Must(tx.CreateBucket([]byte("Red Hat CPE"))).CreateBucket([]byte("cpe")))
		return products.Put([]byte("0"), []byte(`"cpe:/o:redhat:enterprise_linux:9::baseos"`))
	}), db.Close()))
	on := func(os string) policy.Assessment { return r.assess(r.trivy(`"debian", "Name": "12.4"`, os)) }

	for os, ecosystem := range map[string]string{
		`"alpine", "Name": "3.20.3"`: "Alpine:v3.20", `"ubuntu", "Name": "22.04"`: "Ubuntu:22.04", `"wolfi", "Name": "20230201"`: "Wolfi",
		`"redhat", "Name": "9.4"`: "Red Hat:9", `"amazon", "Name": "2023.5 (Amazon Linux)"`: "Amazon Linux:2023",
	} {
		got := on(os)
		expect(t, got.Gaps, nil)
		covered := map[string]int{}
		for _, c := range got.Covered {
			covered[c.Ecosystem] = c.Packages
		}
		expect(t, covered, map[string]int{ecosystem: 2, "Go": 1, "npm": 1})
	}
	for os, gap := range map[string]string{
		`"alpine", "Name": "3.2.0"`:     "no record at all for Alpine:v3.2",
		`"debian", "Name": "13.0"`:      "no record at all for Debian:13",
		`"debian", "Name": "forky/sid"`: "no record at all for debian forky/sid",
		`"redhat", "Name": "11.0"`:      "no record at all for Red Hat:11",
		`"redhat", "Name": ""`:          "no record at all for redhat",
		`"fedora", "Name": "42"`:        "no record at all for fedora:42",
	} {
		if gaps := on(os).Gaps; len(gaps) != 1 || !strings.Contains(gaps[0], gap) {
			t.Errorf("%s: got %q, want %q", os, gaps, gap)
		}
	}
	expect(t, on(`"alpine", "Name": "3.20.1", "EOSL": true`).Lifetimes, []policy.Lifetime{{Name: "alpine 3.20.1"}})
}

func TestADatabaseOfTrivysThatCannotBeReadFails(t *testing.T) {
	r := newRig(t)
	file := filepath.Join(r.folder, "db", "trivy.db")
	whole, headers := imagetest.Must(os.ReadFile(file)), 2*os.Getpagesize()
	for _, damaged := range [][]byte{[]byte("junk"), whole[:headers], append(whole[:headers:headers], bytes.Repeat([]byte{0xff}, len(whole)-headers)...)} {
		imagetest.WriteFile(file, damaged)
		r.fails(r.trivy(), "can't be used", "trivy clean")
	}
	r.write("db/metadata.json", `{"Version": 3}`)
	r.fails(r.trivy(), "unknown schema version 3")
}

func FuzzTrivyReport(f *testing.F) {
	f.Add([]byte(trivySample))
	f.Fuzz(func(t *testing.T, data []byte) {
		report, err := parseTrivyReport(data, "CONFIG")
		if err != nil {
			return
		}
		found, err := report.tally(trivyDatabase{})
		if a := found.assessment(""); err == nil && len(a.Covered) > 0 {
			t.Errorf("an empty database covers %v", a.Covered)
		} else if err == nil && len(a.Gaps) == 0 {
			t.Errorf("with an empty database, there is no gap: %+v", a)
		}
	})
}
