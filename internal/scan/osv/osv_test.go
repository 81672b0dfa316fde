package osv

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// record is for the package p. events is such as "introduced=0 fixed=2".
func record(fields, ecosystem, events string) string {
	var list []string
	for e := range strings.FieldsSeq(events) {
		kind, version, _ := strings.Cut(e, "=")
		list = append(list, fmt.Sprintf("{%q: %q}", kind, version))
	}
	return fmt.Sprintf(`{%s, "affected": [{"package": {"ecosystem": %q, "name": "p"}, "ranges": [{"type": "ECOSYSTEM", "events": [%s]}]}]}`,
		fields, ecosystem, strings.Join(list, ","))
}

func databaseOf(t *testing.T, records ...string) *Database {
	t.Helper()
	var all []*Record
	for _, text := range records {
		parsed, err := ParseRecord([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, parsed)
	}
	return inMemory(all...)
}

// String leaves out what most flaws lack.
func (f Vulnerability) String() string {
	text := fmt.Sprintf("{%s %s %s %s", f.ID, f.Aliases, f.Fixed, f.Severity)
	if more := f.Subscription + f.NotAffected; more != "" {
		text += " " + more
	}
	for _, imported := range f.Imports {
		text += " " + imported.Path
	}
	return text + "}"
}

func matched(t *testing.T, db *Database, ecosystem, version string) string {
	t.Helper()
	flaws, err := db.Find(Query{Ecosystem: ecosystem, Name: "p", Version: version})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Trim(fmt.Sprint(flaws), "[]")
}

func TestVersionsMatchInTheirEcosystemsOwnOrder(t *testing.T) {
	const safe, noFix = "safe", ""
	for _, c := range []struct{ ecosystem, events, version, want string }{
		{"Debian:12", "introduced=0 fixed=1.10", "1.9", "1.10"},
		{"Debian:12", "introduced=0 fixed=1.0", "1.0~rc1", "1.0"},
		{"Debian:12", "introduced=0 fixed=1", "0~20230101", "1"},
		{"Debian:12", "introduced=0 fixed=9.0", "1:1.0", safe},
		{"Debian:12", "introduced=0 fixed=3.0.11-1~deb12u2", "3.0.11-1~deb12u1", "3.0.11-1~deb12u2"},
		{"Debian:12", "introduced=0 fixed=3.0.11-1~deb12u2", "3.0.11-1~deb12u2", safe},
		{"Debian:12", "introduced=0 fixed=1-1+deb12u10", "1-1+deb12u9", "1-1+deb12u10"},
		{"Debian:12", "introduced=0 fixed=0", "1", safe},
		{"Alpine:v3.18", "introduced=0 fixed=3.1.4-r10", "3.1.4-r9", "3.1.4-r10"},
		{"Alpine:v3.18", "introduced=0 fixed=1.0", "1.0_rc1", "1.0"},
		{"Alpine:v3.18", "introduced=0 fixed=1.0", "1.0_p1", safe},
		{"Go", "introduced=0 fixed=0.1.0", "0.0.0-20200101000000-abcdefabcdef", "0.1.0"},
		{"Go", "introduced=1.21.0-0 fixed=1.21.3 introduced=0 fixed=1.20.10", "1.21.0-rc.2", "1.21.3"},
		{"Go", "introduced=1.21.0-0 fixed=1.21.3 introduced=0 fixed=1.20.10", "1.20.9", "1.20.10"},
		{"Go", "introduced=1.21.0-0 fixed=1.21.3 introduced=0 fixed=1.20.10", "1.20.11", safe},
		{"Go", "introduced=1.0.0", "0.9.0", safe},
		{"Go", "introduced=1.0.0", "1.0.0", noFix},
		{"Go", "introduced=0 last_affected=1.0.0", "1.0.0", noFix},
		{"Go", "introduced=0 last_affected=1.0.0", "1.0.1", safe},
		{"Go", "last_affected=1.0.0 introduced=1.0.0", "1.0.1", safe},
		{"Go", "introduced=0 introduced=1.0.0 fixed=1.0.0 fixed=2.0.0", "1.5.0", "2.0.0"},
		{"Go", "introduced=0 limit=2.0.0", "2.0.0", safe},
		{"Go", "introduced=0 limit=2.0.0", "1.9.0", noFix},
		{"Go", "introduced=0 limit=1.0.0 limit=3.0.0", "2.0.0", noFix},
		{"Go", "introduced=0 limit=*", "2.0.0", noFix},
		{"Go", "introduced=0 last_affected=1.0.0 introduced=1.0.0 fixed=2.0.0", "1.5.0", "2.0.0"},
		{"Go", "introduced=1.0.0 fixed=1.0.0", "1.5.0", safe},
		{"Go", "introduced=1.0.0 last_affected=1.0.0", "1.0.0", noFix},
		{"Debian:12", "introduced=0 fixed=0", "0~20230101", safe},
		{"PyPI", "introduced=0 fixed=1.0", "1.0.post1", safe},
		{"Red Hat:enterprise_linux:9::baseos", "introduced=0 fixed=1:3.0.7-25.el9", "1:3.0.7-6.el9", "1:3.0.7-25.el9"},
	} {
		flaws, err := databaseOf(t, record(`"id": "X"`, c.ecosystem, c.events)).Find(Query{Ecosystem: c.ecosystem, Name: "p", Version: c.version})
		got := safe
		if len(flaws) == 1 {
			got = flaws[0].Fixed
		}
		if got != c.want || err != nil {
			t.Errorf("%s against %s: got %q, %v; want %q", c.version, c.events, got, err, c.want)
		}
	}
}

func TestAliasesOfOneFlawAreOneFindingWithTheHighestRating(t *testing.T) {
	const all = "introduced=0 fixed=2.0.0"
	rated := func(word string) string { return `, "database_specific": {"severity": "` + word + `"}` }
	for name, c := range map[string]struct {
		records []string
		want    string
	}{
		"rated only by a record for another package": {[]string{
			record(`"id": "GO-1", "aliases": ["CVE-1"]`, "Go", all), `{"id": "GHSA-1", "aliases": ["CVE-1"]` + rated("MODERATE") + `}`,
		}, "{CVE-1 [GHSA-1 GO-1] 2.0.0 medium}"},
		"its CVE is one alias away": {[]string{
			record(`"id": "GO-1", "aliases": ["GHSA-1"]`+rated("low"), "Go", all), record(`"id": "GHSA-1", "upstream": ["CVE-1"]`+rated("high"), "Go", "introduced=0 fixed=3.0.0"),
		}, "{CVE-1 [GHSA-1 GO-1] 3.0.0 high}"},
		"no CVE at all": {[]string{
			record(`"id": "GO-1", "aliases": ["GHSA-1"]`, "Go", all), record(`"id": "GHSA-1"`+rated("low"), "Go", all),
		}, "{GHSA-1 [GO-1] 2.0.0 low}"},
		"a bulletin is a flaw for each CVE": {[]string{
			record(`"id": "DSA-1", "aliases": ["CVE-1", "CVE-2", "GHSA-1"]`, "Go", all), `{"id": "GHSA-1", "aliases": ["CVE-1"]` + rated("low") + `}`,
		}, "{CVE-1 [DSA-1 GHSA-1] 2.0.0 low} {CVE-2 [DSA-1] 2.0.0 unrated}"},
		"withdrawn records neither match nor rate": {[]string{
			record(`"id": "CVE-1"`, "Go", all), record(`"id": "GO-2", "aliases": ["CVE-1"], "withdrawn": "2020-01-01T00:00:00Z"`+rated("low"), "Go", all),
		}, "{CVE-1 [] 2.0.0 unrated}"},
		"a listed version": {[]string{
			`{"id": "X", "affected": [{"package": {"ecosystem": "Go", "name": "p"}, "versions": ["v1.0.0"], "ranges": [{"type": "GIT"}]}]}`,
		}, "{X []  unrated}"},
	} {
		if got := matched(t, databaseOf(t, c.records...), "Go", "1.0.0"); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestRatings(t *testing.T) {
	for score, want := range map[string]policy.Severity{
		"CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H":                    policy.Critical, // 9.8
		"CVSS:3.0/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H":                    policy.High,     // 7.5
		"CVSS:3.1/AV:L/AC:L/PR:N/UI:R/S:U/C:N/I:N/A:H":                    policy.Medium,   // 5.5
		"CVSS:3.1/AV:N/AC:H/PR:N/UI:N/S:U/C:L/I:N/A:N":                    policy.Low,      // 3.7
		"CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N": policy.Critical, // 9.3
		"AV:N/AC:L/Au:N/C:C/I:C/A:C":                                      policy.High,     // 10.0
		"CVSS:2.0/AV:N/AC:L/Au:N/C:P/I:N/A:N":                             policy.Medium,   // 5.0
		"(AV:N/AC:L/Au:N/C:P/I:N/A:N)":                                    policy.Medium,
		"low**":                                                           policy.Low,
		"not yet assigned":                                                policy.Unrated,
		"Important":                                                       policy.High,
		"CVSS:9/what":                                                     policy.Unrated,
	} {
		if got := rate(score); got != want {
			t.Errorf("%s: got %s, want %s", score, got, want)
		}
	}
}

func TestCoverageIsByReleaseAndAgeIgnoresTheFuture(t *testing.T) {
	db := databaseOf(t,
		record(`"id": "A", "modified": "2026-01-01T00:00:00Z"`, "Debian:11", "introduced=0"),
		record(`"id": "B", "modified": "2030-01-01T00:00:00Z"`, "Debian:11", "introduced=0"),
		record(`"id": "C"`, "Debian", "introduced=0"))
	if !db.Covers("Debian:11") || db.Covers("Debian:12") || db.Date("Debian:11").Year() != 2026 {
		t.Errorf("covers 11: %t, 12: %t, dated %s", db.Covers("Debian:11"), db.Covers("Debian:12"), db.Date("Debian:11"))
	}
	if got := matched(t, db, "Debian:12", "1"); got != "{C []  unrated}" {
		t.Errorf("release 12 matched %s", got)
	}
}

func TestAFreshReleaseDoesNotDateAStaleOne(t *testing.T) {
	old, fresh := time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	db := Combine(nil, []Summary{
		{Family: "Debian", Releases: []string{"Debian:12"}, Records: 9, Date: old, Sample: []uint32{1}},
		{Family: "Debian", Releases: []string{"Debian:13"}, Records: 10, Date: fresh, Sample: []uint32{2}},
	}, fresh)
	got := []time.Time{db.Date("Debian:12"), db.Date("Debian:13"), db.LackingSince("Debian:14"), db.LackingSince("npm")}
	if !slices.Equal(got, []time.Time{old, fresh, fresh, fresh}) {
		t.Errorf("got %v", got)
	}
}

func TestWhatCannotBeUnderstoodIsAnError(t *testing.T) {
	for _, text := range []string{`[]`, `{}`, `{"id": "X"} trailing`, `{"id": "X", "modified": "yesterday"}`,
		`{"id": "X", "withdrawn": "no"}`, `{"id": "X", "affected": [{"ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}]}]}]}`,
		`{"id": "X", "affected": [{"package": {"purl": "pkg:golang/p"}}]}`} {
		if _, err := ParseRecord([]byte(text)); err == nil {
			t.Errorf("%s was taken", text)
		}
	}
	if _, err := databaseOf(t, record(`"id": "X"`, "Debian:12", "introduced=0 fixed=x:1")).Find(Query{Ecosystem: "Debian:12", Name: "p", Version: "1"}); err == nil {
		t.Error("a version that can't be compared was passed over")
	}
	if _, err := databaseOf(t, `{"id": "X", "affected": [{"package": {"ecosystem": "go", "name": "p"}}]}`).Find(Query{Ecosystem: "Go", Name: "p", Version: "1"}); err == nil {
		t.Error("a record with no versions was passed over")
	}
}

func TestAFaultyRangeIsAnErrorForItsOwnPackageOnly(t *testing.T) {
	for _, text := range []string{
		record(`"id": "X"`, "Go", "fixed=1"), record(`"id": "X"`, "Go", "introduced=0 fix=1"), record(`"id": "X"`, "Go", ""),
		strings.Replace(record(`"id": "X"`, "Go", "introduced=0"), "ECOSYSTEM", "semver", 1),
		strings.Replace(record(`"id": "X"`, "Go", "introduced=0"), "ECOSYSTEM", "GIT", 1),
		strings.Replace(record(`"id": "X"`, "Go", "introduced=0"), `"introduced"`, `"fixd": "9", "introduced"`, 1),
	} {
		db := databaseOf(t, text, record(`"id": "Y"`, "Go", "introduced=0"))
		flaws, err := db.Find(Query{Ecosystem: "Go", Name: "p", Version: "5.0.0"})
		if err == nil || !strings.HasPrefix(err.Error(), "X: ") || !slices.ContainsFunc(flaws, func(f Vulnerability) bool { return f.ID == "Y" }) {
			t.Errorf("%s: got %v, %v", text, flaws, err)
		}
		if _, err := db.Find(Query{Ecosystem: "Go", Name: "other", Version: "5.0.0"}); err != nil || db.Err() != nil {
			t.Errorf("%s: another package got %v, %v", text, err, db.Err())
		}
	}
}

func FuzzRecord(f *testing.F) {
	for _, ecosystem := range []string{"Go", "Debian:12", "Alpine:v3.18"} {
		f.Add(record(`"id": "X", "aliases": ["CVE-1"], "severity": [{"score": "AV:N/AC:L/Au:N/C:C/I:C/A:C"}]`, ecosystem, "introduced=1 fixed=2"), "1.5")
	}
	f.Fuzz(func(t *testing.T, text, version string) {
		parsed, err := ParseRecord([]byte(text))
		if err != nil {
			return
		}
		db := inMemory(parsed)
		for _, ecosystem := range []string{"Go", "Debian:12", "Alpine:v3.18"} {
			flaws, _ := db.Find(Query{Ecosystem: ecosystem, Name: "p", Version: version})
			if slices.ContainsFunc(flaws, func(flaw Vulnerability) bool { return flaw.ID == "" }) {
				t.Errorf("a flaw has no id: %v", flaws)
			}
		}
	})
}
