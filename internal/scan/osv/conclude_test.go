package osv

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func fixedIn(version string) string {
	return fmt.Sprintf(`"ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": %q}]}]`, version)
}

func entryOf(ecosystem, name, fixed string) string {
	return strings.Replace(about(ecosystem, fixedIn(fixed)), `"p"`, fmt.Sprintf("%q", name), 1)
}

// written returns a database of records that have been through an index.
func written(t *testing.T, records ...*Record) *Database {
	t.Helper()
	var out bytes.Buffer
	w := NewWriter(&out)
	for _, r := range records {
		if err := w.Add(r); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Finish(nil); err != nil {
		t.Fatal(err)
	}
	index, err := OpenIndex(bytes.NewReader(out.Bytes()), int64(out.Len()), func(err error) error { return err })
	if err != nil {
		t.Fatal(err)
	}
	return Combine([]*Index{index}, nil, now)
}

func parsed(t *testing.T, texts ...string) (records []*Record) {
	t.Helper()
	for _, text := range texts {
		record, err := ParseRecord([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}

type queryCases map[string]struct {
	query   Query
	records []string
	want    string
}

func (cases queryCases) check(t *testing.T) {
	t.Helper()
	for name, c := range cases {
		flaws, err := written(t, parsed(t, c.records...)...).Find(c.query)
		if got := strings.Trim(fmt.Sprint(flaws), "[]"); got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

const critical = `"severity": [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}`

func TestADistributionsOwnWordComesFirst(t *testing.T) {
	ubuntu, alma := Query{Ecosystem: "Ubuntu:22.04:LTS", Name: "p", Version: "1"}, Query{Ecosystem: "AlmaLinux:9", Name: "p", Version: "1"}
	ubuntusCVE := recordOf(`"id": "UBUNTU-CVE-1", "upstream": ["CVE-1"], `+critical+`, {"type": "Ubuntu", "score": "medium"}]`, entryOf("Ubuntu:22.04:LTS", "p", "2"))
	nvd := recordOf(`"id": "CVE-1", `+critical+`]`, entryOf("npm", "p", "2"))
	queryCases{
		"Ubuntu's priority":      {ubuntu, []string{ubuntusCVE}, "{CVE-1 [UBUNTU-CVE-1] 2 medium}"},
		"not for others":         {Query{Ecosystem: "npm", Name: "p", Version: "1"}, []string{ubuntusCVE, nvd}, "{CVE-1 [UBUNTU-CVE-1] 2 critical}"},
		"through a bulletin":     {ubuntu, []string{ubuntusCVE, recordOf(`"id": "USN-1", "upstream": ["UBUNTU-CVE-1"]`, entryOf("Ubuntu:22.04:LTS", "p", "2"))}, "{CVE-1 [UBUNTU-CVE-1 USN-1] 2 medium}"},
		"a title, and related":   {alma, []string{nvd, recordOf(`"id": "ALSA-1", "summary": "Moderate: p", "related": ["CVE-1", "CVE-2"]`, entryOf("AlmaLinux:9", "p", "2"))}, "{CVE-1 [ALSA-1] 2 medium} {CVE-2 [ALSA-1] 2 medium}"},
		"CVSS where it has none": {alma, []string{nvd, recordOf(`"id": "ALBA-1", "related": ["CVE-1"]`, entryOf("AlmaLinux:9", "p", "2"))}, "{CVE-1 [ALBA-1] 2 critical}"},
		"related beside a CVE":   {alma, []string{recordOf(`"id": "X", "upstream": ["CVE-1"], "related": ["CVE-2"]`, entryOf("AlmaLinux:9", "p", "2"))}, "{CVE-1 [X] 2 unrated}"},
	}.check(t)
}

func TestWhatIsNoVulnerabilitySaysSo(t *testing.T) {
	alma, crate := Query{Ecosystem: "AlmaLinux:9", Name: "p", Version: "1"}, Query{Ecosystem: "crates.io", Name: "p", Version: "1.0.0"}
	notice := recordOf(`"id": "RUSTSEC-1"`, about("crates.io", fixedIn("2.0.0")+`, "database_specific": {"informational": "unsound"}`))
	queryCases{
		"a bug fix":                 {alma, []string{recordOf(`"id": "ALBA-1"`, entryOf("AlmaLinux:9", "p", "2"))}, "{ALBA-1 [] 2 unrated it is a bug-fix bulletin that names no CVE}"},
		"a security fix, no CVE":    {alma, []string{recordOf(`"id": "ALSA-1"`, entryOf("AlmaLinux:9", "p", "2"))}, "{ALSA-1 [] 2 unrated}"},
		"a notice":                  {crate, []string{notice}, "{RUSTSEC-1 [] 2.0.0 unrated it is an informational notice (unsound)}"},
		"a notice with an advisory": {crate, []string{notice, recordOf(`"id": "GHSA-1", "aliases": ["RUSTSEC-1"]`, entryOf("crates.io", "p", "2.0.0"))}, "{GHSA-1 [RUSTSEC-1] 2.0.0 unrated}"},
	}.check(t)
}

func TestAFixThatNeedsASubscriptionSaysSo(t *testing.T) {
	ubuntu, pro := Query{Ecosystem: "Ubuntu:20.04:LTS", Name: "p", Version: "1"}, entryOf("Ubuntu:Pro:20.04:LTS", "p", "3")
	const suse = "SUSE:Linux Enterprise Server 15 SP4"
	queryCases{
		"Ubuntu Pro":       {ubuntu, []string{recordOf(`"id": "X"`, pro)}, "{X [] 3 unrated Ubuntu Pro}"},
		"a public fix too": {ubuntu, []string{recordOf(`"id": "X"`, pro, entryOf("Ubuntu:20.04:LTS", "p", "2"))}, "{X [] 2 unrated}"},
		"LTSS":             {Query{Ecosystem: suse, Name: "p", Version: "1"}, []string{recordOf(`"id": "X"`, entryOf(suse+"-LTSS", "p", "2"))}, "{X [] 2 unrated SUSE's LTSS}"},
	}.check(t)
}

func TestAModuleStreamIsHeldToItsOwnBulletins(t *testing.T) {
	const alma, build = "AlmaLinux:9", ".module_el9.5.0+139+09296491"
	bulletin := func(title string, entries ...string) []string {
		return []string{recordOf(fmt.Sprintf(`"id": "X", "summary": %q`, title), entries...)}
	}
	node20, node22 := entryOf(alma, "nodejs", "20.9-1"+build), entryOf(alma, "nodejs", "22.1-1"+build)
	npm := entryOf(alma, "npm", "10.9-1"+build)
	installed := Query{Ecosystem: alma, Name: "nodejs", Version: "20.1-1" + build, Stream: "nodejs:20"}
	itsNpm := Query{Ecosystem: alma, Name: "npm", Version: "10.1-1" + build, Stream: "nodejs:20"}
	plain := Query{Ecosystem: alma, Name: "nodejs", Version: "16.1-1.el9"}
	queryCases{
		"its own":                 {installed, bulletin("Low: nodejs:20 update", node20), "{X [] 20.9-1" + build + " unrated}"},
		"another":                 {installed, bulletin("Low: nodejs:22 update", node22), "{X [] 22.1-1" + build + " unrated it is for the module stream nodejs:22}"},
		"none, against a stream":  {plain, bulletin("Low: nodejs:22 update", node22), "{X [] 22.1-1" + build + " unrated it is for the module stream nodejs:22}"},
		"a stream, against none":  {installed, bulletin("Low: nodejs update", entryOf(alma, "nodejs", "21-1.el9")), "{X [] 21-1.el9 unrated it is for the package outside any module stream}"},
		"another, with no title":  {installed, bulletin("Low: update", node22), "{X [] 22.1-1" + build + " unrated it is for another module stream than nodejs:20}"},
		"a subpackage, in doubt":  {itsNpm, bulletin("Low: update", npm), "{X [] 10.9-1" + build + " unrated}"},
		"a subpackage of its own": {itsNpm, bulletin("Low: update", npm, node20), "{X [] 10.9-1" + build + " unrated}"},
		"another architecture's build": {installed, bulletin("Low: nodejs:20 update", entryOf(alma, "nodejs", installed.Version), entryOf(alma, "nodejs", "20.1-1.module_el9.5.0+2139+abc")),
			"{X [] 20.1-1.module_el9.5.0+2139+abc unrated this version has the fix, in an earlier build of the module}"},
	}.check(t)
}

func TestAGoRecordsPackagesDecideForItsGitHubAlias(t *testing.T) {
	module := Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"}
	goRecord := func(fixed string) string {
		return recordOf(`"id": "GO-1", "aliases": ["CVE-1", "GHSA-1"]`, about("Go", fixedIn(fixed)+`, "ecosystem_specific": {"imports": [{"path": "p/x"}]}`))
	}
	alias := func(id string) string {
		return recordOf(`"id": "`+id+`", "aliases": ["CVE-1"]`, entryOf("Go", "p", "2.0.0"))
	}
	queryCases{
		"both match":              {module, []string{goRecord("2.0.0"), alias("GHSA-1")}, "{CVE-1 [GHSA-1 GO-1] 2.0.0 unrated p/x}"},
		"only GitHub's matches":   {module, []string{goRecord("0.5.0"), alias("GHSA-1")}, "{CVE-1 [GHSA-1 GO-1] 2.0.0 unrated p/x}"},
		"only GitHub has one":     {module, []string{alias("GHSA-1")}, "{CVE-1 [GHSA-1] 2.0.0 unrated}"},
		"one's own record stands": {module, []string{goRecord("2.0.0"), alias("OURS-1")}, "{CVE-1 [GHSA-1 GO-1 OURS-1] 2.0.0 unrated}"},
	}.check(t)
}

func TestAPackageIsFoundByAnotherNameOnlyWhenAsked(t *testing.T) {
	const ubuntu = "Ubuntu:24.04:LTS"
	source := []string{recordOf(`"id": "X"`, about(ubuntu, fixedIn("2")+`, "ecosystem_specific": {"binaries": [{"binary_name": "libp"}]}`))}
	queryCases{
		"a binary package":     {Query{Ecosystem: ubuntu, Name: "libp", OtherName: "libp", Version: "1"}, source, "{X [] 2 unrated}"},
		"a source of its name": {Query{Ecosystem: ubuntu, Name: "libp", Version: "1"}, source, ""},
		"NuGet in any case":    {Query{Ecosystem: "NuGet", Name: "a.B", OtherName: "a.b", Version: "1"}, []string{recordOf(`"id": "X"`, entryOf("NuGet", "A.b", "2"))}, "{X [] 2 unrated}"},
	}.check(t)
}

func TestARecordFromAnEarlierIndexAppliesUntilItIsImportedAgain(t *testing.T) {
	bugFix := recordOf(`"id": "ALBA-1", "modified": "2020-01-01T00:00:00Z"`, entryOf("AlmaLinux:9", "p", "2"))
	records := parsed(t, bugFix, bugFix)
	records[0].detailed = false
	for i, want := range []string{"{ALBA-1 [] 2 unrated}", "{ALBA-1 [] 2 unrated it is a bug-fix bulletin that names no CVE}"} {
		if got := matched(t, written(t, records[:i+1]...), "AlmaLinux:9", "1"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
