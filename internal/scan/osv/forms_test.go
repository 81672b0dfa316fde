package osv

import (
	"fmt"
	"strings"
	"testing"
)

// about is an entry for the package p.
func about(ecosystem, fields string) string {
	return fmt.Sprintf(`{"package": {"ecosystem": %q, "name": "p"}, %s}`, ecosystem, fields)
}

func recordOf(fields string, entries ...string) string {
	return fmt.Sprintf(`{%s, "affected": [%s]}`, fields, strings.Join(entries, ","))
}

func TestTheFormsThatPublicFeedsUse(t *testing.T) {
	const (
		x       = `"id": "X"`
		always  = `"ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}]}]`
		commits = `"ranges": [{"type": "GIT", "repo": "r", "events": [{"introduced": "0"}, {"fixed": "abc"}]}]`
		semver  = `"ranges": [{"type": "SEMVER", "events": [{"introduced": "0"}, {"fixed": "1.0.0"}]}]`
		unrated = "{X []  unrated}"
	)
	urgency := func(word string) string { return always + `, "ecosystem_specific": {"urgency": "` + word + `"}` }
	urgencies := recordOf(x, about("Debian:11", urgency("unimportant")), about("Debian:12", urgency("not yet assigned")))
	for name, c := range map[string]struct{ record, ecosystem, version, want string }{
		"SEMVER where the ecosystem orders otherwise": {recordOf(x, about("Debian:12", semver)), "Debian:12", "1.0.0-1", "{X [] 1.0.0 unrated}"},
		"SEMVER in an unknown ecosystem":              {recordOf(x, about("Ours", semver)), "Ours", "0.9.0", "{X [] 1.0.0 unrated}"},
		"a listed version, spelled otherwise":         {recordOf(x, about("PyPI", `"versions": ["0.9", "1.0"]`)), "PyPI", "1.0.0", unrated},
		"a listed version with an epoch":              {recordOf(x, about("Debian:12", `"versions": ["x:y", "0:1-1"]`)), "Debian:12", "1-1", unrated},
		"a version that isn't listed":                 {recordOf(x, about("PyPI", `"versions": ["1.0"], "ranges": []`)), "PyPI", "1.0.1", ""},
		"commits and versions in separate entries":    {recordOf(x, about("PyPI", commits), about("PyPI", `"versions": ["1"]`)), "PyPI", "2", ""},
		"commits of no package":                       {recordOf(x, "{"+commits+"}"), "PyPI", "1", ""},
		"nothing affected":                            {`{"id": "X", "affected": null, "aliases": null}`, "PyPI", "1", ""},
		"every package":                               {strings.Replace(recordOf(x, about("Debian:12", always)), `"p"`, `"*"`, 1), "Debian:12", "1", unrated},
		"related is no alias":                         {recordOf(x+`, "related": ["CVE-1"]`, about("Go", always)), "Go", "1.0.0", unrated},
		"Ubuntu's severity": {recordOf(x+`, "severity": [{"type": "Ubuntu", "score": "medium"}]`,
			about("Ubuntu:22.04:LTS", always+`, "ecosystem_specific": {"binaries": [{"binary_name": "p"}]}`)), "Ubuntu:22.04:LTS", "1", "{X []  medium}"},
		"Ubuntu's older priority": {recordOf(x, about("Ubuntu:22.04:LTS", always+`, "ecosystem_specific": {"ubuntu_priority": "high"}`)),
			"Ubuntu:22.04:LTS", "1", "{X []  high}"},
		"Debian's urgency":                 {urgencies, "Debian:11", "1", "{X []  low}"},
		"another release's urgency":        {urgencies, "Debian:12", "1", unrated},
		"an urgency comes before a rating": {recordOf(x+`, "database_specific": {"severity": "HIGH"}`, about("Debian:12", urgency("low"))), "Debian:12", "1", "{X []  low}"},
		"a severity that isn't a word":     {recordOf(x+`, "database_specific": {"severity": [{"a": 1}]}`, about("Go", always)), "Go", "1.0.0", unrated},
		"AlmaLinux's title":                {recordOf(`"id": "ALSA-1", "summary": "Moderate: p update"`, about("AlmaLinux:9", always)), "AlmaLinux:9", "1", "{ALSA-1 []  medium}"},
		"another's title gives no rating":  {recordOf(x+`, "summary": "Low: p"`, about("Go", always)), "Go", "1.0.0", unrated},
	} {
		if got := matched(t, databaseOf(t, c.record), c.ecosystem, c.version); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestANewerCopyReplacesAnOlderInItsOwnEcosystem(t *testing.T) {
	dated := func(year string) string { return `"id": "X", "modified": "` + year + `-01-01T00:00:00Z"` }
	const withdrawn, stays = `, "withdrawn": "2026-01-01T00:00:00Z"`, "{X [] 2.0.0 critical}"
	old := record(dated("2025")+`, "database_specific": {"severity": "critical"}`, "Go", "introduced=0 fixed=2.0.0")
	for name, c := range map[string]struct{ other, want string }{
		"corrected":               {record(dated("2026"), "Go", "introduced=0 fixed=1.5.0"), "{X [] 1.5.0 unrated}"},
		"narrowed":                {record(dated("2026"), "Go", "introduced=0 fixed=0.5.0"), ""},
		"withdrawn":               {"{" + dated("2026") + withdrawn + "}", ""},
		"withdrawn earlier":       {"{" + dated("2024") + withdrawn + "}", stays},
		"withdrawn at that time":  {"{" + dated("2025") + withdrawn + "}", stays},
		"withdrawn in the future": {"{" + dated("2999") + withdrawn + "}", stays},
		"for another ecosystem":   {record(dated("2026")+withdrawn, "npm", "introduced=0"), stays},
		"for no package":          {"{" + dated("2026") + "}", stays},
	} {
		for _, db := range []*Database{databaseOf(t, old, c.other), databaseOf(t, c.other, old)} {
			if got := matched(t, db, "Go", "1.0.0"); got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
		}
	}
}

func TestACallersChangesDoNotReachTheNextAnswer(t *testing.T) {
	db := databaseOf(t, record(`"id": "GO-1", "aliases": ["CVE-1"]`, "Go", "introduced=0"))
	flaws, _ := db.Find(Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"})
	flaws[0].ID, flaws[0].Aliases[0] = "changed", "changed"
	if got := matched(t, db, "Go", "1.0.0"); got != "{CVE-1 [GO-1]  unrated}" {
		t.Errorf("got %s", got)
	}
}
