package scan

import (
	"archive/zip"
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func databaseOf(records ...[]byte) *osv.Database {
	var written bytes.Buffer
	var tally osv.Tally
	w := osv.NewWriter(&written)
	for _, text := range records {
		record := imagetest.Must(osv.ParseRecord(text))
		tally.Add(record, time.Now())
		imagetest.Check(w.Add(record))
	}
	imagetest.Check(w.Finish(nil))
	index := imagetest.Must(osv.OpenIndex(bytes.NewReader(written.Bytes()), int64(written.Len()), func(err error) error { return err }))
	return osv.Combine([]*osv.Index{index}, tally.Summaries(), time.Now())
}

// assess judges the entries against one record, given as "ecosystem|name|fixed".
func assess(t *testing.T, record string, entries ...string) policy.Assessment {
	parts := strings.Split(record, "|")
	db := databaseOf(imagetest.Advisory("CVE-2099-1", parts[0], parts[1], parts[2], "high"))
	return inventoryOf(t, entries).Assess(Target{Platform: "linux/amd64"}, db)
}

func TestEachEcosystemIsMatchedAsItsRecordsAreWritten(t *testing.T) {
	const both = "tool tool-errno"
	rpm, apk := "var/lib/rpm/Packages.db="+rpmDatabase("Packages.db"), "lib/apk/db/installed="+apkDB
	for _, c := range []struct{ release, file, record, flawed string }{
		{"ubuntu 22.04", status + one, "Ubuntu:22.04:LTS|a|1ubuntu1", "a"},
		{"ubuntu 18.04", status + one, "Ubuntu:Pro:18.04:LTS|a|1+esm1", "a"},
		{"ubuntu 25.04", status + one, "Ubuntu:25.04|a|1~rc1", ""},
		{"wolfi 20230201", apk, "Wolfi|openssl|3.1.4-r1", "libssl3"},
		{"chainguard 20230214", apk, "Chainguard|libssl3|3.1.4-r1", "libssl3"},
		{"minimos 1", apk, "MinimOS|musl|1.2.4-r10", "musl"},
		{"alpaquita 23", apk, "Alpaquita:23|openssl|3.1.4-r1", "libssl3"},
		{"bellsoft-hardened-containers stream", apk, "BellSoft Hardened Containers:stream|musl|2-r0", "musl"},
		{"rhel 9.4", rpm, "Red Hat:enterprise_linux:9::appstream|tool|4:5.32.1-8.el9", "tool"},
		{"rhel 9.4", rpm, "Red Hat:enterprise_linux:9::baseos|tool|3:9-1.el9", ""},
		{"rhel 10.0", rpm, "Red Hat:enterprise_linux:10.1|tool-errno|0:1.30-8.el10", "tool-errno"},
		{"almalinux 9.4", rpm, "AlmaLinux:9|tool-errno|1.30-7.el9_4", "tool-errno"},
		{"rocky 9.4", rpm, "Rocky Linux:9|tool|4:5.32.1-10.el9", both},
		{"rocky 9.4", rpm, "Rocky Linux:9|tool|4:5.32.1-7.el9", ""},
		{"opensuse-leap 15.5", rpm, "openSUSE:Leap 15.5|tool|5.32.2-1", both},
		{"opensuse-tumbleweed 20250101", rpm, "openSUSE:Tumbleweed|tool|5.32.2-1", both},
		{"sles 15.5", rpm, "SUSE:Linux Enterprise Module for Basesystem 15 SP5|tool|5.32.2-1", both},
		{"sles 16.0", rpm, "SUSE:Linux Enterprise Server 16.0|tool|5.32.2-1", both},
		{"sle-micro 5.5", rpm, "SUSE:Linux Enterprise Micro 5.5|tool|5.32.2-1", both},
		{"azurelinux 3.0", rpmManifest + "=" + manifestRow, "Azure Linux:3|zlib|1.3.1-2", "zlib-libs"},
		{"azurelinux 3.0", rpmManifest + "=" + manifestRow, "Azure Linux:3|zlib|1.3.1-1", ""},
		{"mageia 9", rpm, "Mageia:9|tool|5.32.1-7.1.mga9", both},
		{"openEuler 22.03\nVERSION=\"22.03 (LTS-SP4)\"", rpm, "openEuler:22.03-LTS-SP4|tool|5.32.1-8.oe2203sp4", both},
		{"", pythonPath + "Name: Zope_Interface\nVersion: 1.0rc1\n", "PyPI|zope-interface|1.0", "Zope_Interface"},
		{"", packageJSON("node_modules/@s/a", "@s/a"), "npm|@s/a|1.0.1", "@s/a"},
		{"", "a.jar=" + zipOf(zip.Store, pom("a")), "Maven|g:a|1.0.1", "g:a"},
		{"", "a-1.0.jar=" + zipOf(zip.Store, "org/g/a/A.class="), "Maven|org.g:a|1.0.1", "org.g:a"},
		{"", "tool=" + elfWith(0, false, auditSection, deflated(audit)), "crates.io|a|1.0.1", "a"},
	} {
		got := assess(t, c.record, c.file, "etc/os-release=ID="+strings.Replace(c.release, " ", "\nVERSION_ID=", 1))
		var flawed []string
		for _, finding := range got.Findings {
			flawed = append(flawed, finding.Package)
		}
		slices.Sort(flawed)
		if strings.Join(flawed, " ") != c.flawed || len(got.Gaps) > 0 || len(got.Covered) != 1 || got.Covered[0].AdvisoryDate.IsZero() {
			t.Errorf("%s against %s: got %+v", c.release, c.record, got)
		}
	}
}

func TestAFlawKnownBySourceAndByNameIsOneFinding(t *testing.T) {
	db := databaseOf(imagetest.Advisory("CVE-2099-1", "Wolfi", "libssl3", "9-r0", "low"), imagetest.Advisory("CVE-2099-1", "Wolfi", "openssl", "9-r0", "high"))
	got := inventoryOf(t, []string{"etc/os-release=ID=wolfi", "lib/apk/db/installed=" + apkDB}).Assess(Target{}, db).Findings
	if len(got) != 1 || got[0].Severity != policy.High || got[0].Source != "openssl" {
		t.Errorf("got %+v", got)
	}
}

func TestAnAssessmentSaysWhatItDoesAndDoesNotCover(t *testing.T) {
	entries := []string{debian, status + one, pythonPath + pythonX, "b.egg-info=" + pythonX, "tool=\x7fELF"}
	got := assess(t, "Debian:12|other|1", entries...)
	want := policy.Assessment{
		Platform: "linux/amd64", Packages: 3,
		Covered:    []policy.Covered{{Ecosystem: "Debian:12", Packages: 1, AdvisoryDate: got.Covered[0].AdvisoryDate}},
		Lacking:    []policy.Covered{{Ecosystem: "PyPI", AdvisoryDate: got.Covered[0].AdvisoryDate}},
		Gaps:       []string{"the advisories have no record at all for PyPI"},
		NotCovered: []string{"1 program that no package owns: /tool"},
		Lifetimes:  []policy.Lifetime{{Name: "Debian 12", Ends: time.Date(2028, 7, 1, 0, 0, 0, 0, time.UTC)}},
	}
	if diff := cmp.Diff(want, got) + cmp.Diff([]string{"Debian:12", "PyPI"}, inventoryOf(t, entries).Ecosystems()); diff != "" {
		t.Error(diff)
	}
}
