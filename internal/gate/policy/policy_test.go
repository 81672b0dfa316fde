package policy

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

var lastMoment = time.Date(2027, 3, 1, 23, 59, 59, 0, time.UTC)

func TestVerdicts(t *testing.T) {
	until := Day{time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)}
	flaw := Finding{ID: "CVE-1", Aliases: []string{"GHSA-1"}, Package: "libssl3", Source: "openssl", Path: "/db", Fixed: "2", Severity: High}
	with := func(change func(*Finding)) Assessment {
		f := flaw
		change(&f)
		return Assessment{Packages: 1, Findings: []Finding{f}}
	}
	flawed, clean := with(func(*Finding) {}), Assessment{Packages: 1}
	unfixed, unrated := with(func(f *Finding) { f.Fixed = "" }), with(func(f *Finding) { f.Severity = Unrated })
	aged := func(a Assessment, age time.Duration) Assessment {
		a.Covered = []Covered{{Ecosystem: "Go", AdvisoryDate: lastMoment.Add(-age)}}
		return a
	}
	doubted := Assessment{Packages: 1, InvalidAdvisories: []InvalidAdvisory{{flaw, "it is faulty"}}}
	lacking := Assessment{Packages: 1, Gaps: []string{"x"}, Lacking: aged(clean, 2*time.Hour).Covered}
	waive := func(w Waiver) func(*Policy) {
		w.Until = until
		return func(p *Policy) { p.Waivers = []Waiver{w} }
	}
	for name, c := range map[string]struct {
		platforms []Assessment
		policy    func(*Policy)
		later     time.Duration
		want      Verdict
	}{
		"clean":                        {platforms: []Assessment{clean}, want: Accepted},
		"at the threshold":             {platforms: []Assessment{flawed}, want: Rejected},
		"under the threshold":          {platforms: []Assessment{with(func(f *Finding) { f.Severity = Medium })}, want: Accepted},
		"no fix":                       {platforms: []Assessment{unfixed}, want: Accepted},
		"no fix, when all count":       {platforms: []Assessment{unfixed}, policy: func(p *Policy) { p.OnlyFixable = false }, want: Rejected},
		"malware, which has no fix":    {platforms: []Assessment{with(func(f *Finding) { f.Fixed, f.Aliases = "", []string{"MAL-2099-1"} })}, want: Rejected},
		"malware, whatever its rating": {platforms: []Assessment{with(func(f *Finding) { f.ID, f.Severity = "MAL-2099-1", Low })}, want: Rejected},
		"a faulty record":              {platforms: []Assessment{doubted}, policy: waive(Waiver{Image: "*", ID: UnassessedID}), want: Failed},
		"a faulty record, waived":      {platforms: []Assessment{doubted}, policy: waive(Waiver{Image: "*", ID: "CVE-1"}), want: Accepted},
		"a faulty supplement":          {platforms: []Assessment{clean.With(doubted)}, want: Failed},
		"an empty supplement":          {platforms: []Assessment{clean.With(Assessment{NoAdvisories: true})}, want: Failed},
		"old advisories that lack it":  {platforms: []Assessment{lacking}, policy: waive(Waiver{Image: "*", ID: UnassessedID}), want: Failed},
		"advisories from the future":   {platforms: []Assessment{aged(clean, -time.Hour)}, want: Failed},
		"unrated":                      {platforms: []Assessment{unrated}, want: Rejected},
		"unrated, taken for low":       {platforms: []Assessment{unrated}, policy: func(p *Policy) { p.Unrated = Low }, want: Accepted},
		"the worst platform":           {platforms: []Assessment{clean, {}, flawed}, want: Rejected},
		"one empty platform":           {platforms: []Assessment{clean, {}}, want: Unassessed},
		"no platform":                  {want: Unassessed},
		"a gap":                        {platforms: []Assessment{{Packages: 9, Gaps: []string{"x"}}}, want: Unassessed},
		"advisories at the limit":      {platforms: []Assessment{aged(clean, time.Hour)}, want: Accepted},
		"advisories past it":           {platforms: []Assessment{aged(clean, time.Hour+1)}, want: Failed},
		"old advisories still reject":  {platforms: []Assessment{aged(flawed, time.Hour+1)}, want: Rejected},
		"no age limit":                 {platforms: []Assessment{aged(clean, 99*time.Hour)}, policy: func(p *Policy) { p.MaxAdvisoryAge = 0 }, want: Accepted},
		"waived through its day":       {platforms: []Assessment{flawed}, policy: waive(Waiver{Image: "m/app", ID: "CVE-1"}), want: Accepted},
		"not the day after":            {platforms: []Assessment{flawed}, policy: waive(Waiver{Image: "m/app", ID: "CVE-1"}), later: time.Second, want: Rejected},
		"waived by alias and pattern":  {platforms: []Assessment{flawed}, policy: waive(Waiver{Image: "*", ID: "ghsa-1"}), want: Accepted},
		"waived by source package":     {platforms: []Assessment{flawed}, policy: waive(Waiver{Image: "m/*", Package: "openssl", Path: "/db"}), want: Accepted},
		"waived for another path":      {platforms: []Assessment{flawed}, policy: waive(Waiver{Image: "*", Package: "libssl3", Path: "/x"}), want: Rejected},
		"waived for another package":   {platforms: []Assessment{flawed}, policy: waive(Waiver{Image: "*", ID: "CVE-1", Package: "x"}), want: Rejected},
		"waived for another image":     {platforms: []Assessment{flawed}, policy: waive(Waiver{Image: "m.app", ID: "CVE-1"}), want: Rejected},
		"a flaw's waiver fills no gap": {platforms: []Assessment{{}}, policy: waive(Waiver{Image: "*", ID: "CVE-1"}), want: Unassessed},
		"unassessed, waived":           {platforms: []Assessment{{}}, policy: waive(Waiver{Image: "*", ID: UnassessedID}), want: Accepted},
		"that waiver hides no finding": {platforms: []Assessment{{}, flawed}, policy: waive(Waiver{Image: "*", ID: UnassessedID}), want: Rejected},
		"nor does it excuse old feeds": {platforms: []Assessment{{}, aged(clean, time.Hour+1)}, policy: waive(Waiver{Image: "*", ID: UnassessedID}), want: Failed},
	} {
		p := Policy{RejectAtOrAbove: High, OnlyFixable: true, Unrated: High, MaxAdvisoryAge: time.Hour}
		if c.policy != nil {
			c.policy(&p)
		}
		if got := p.Judge([]string{"m/app"}, c.platforms, lastMoment.Add(c.later)); got.Verdict != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.Verdict, got.Reason, c.want)
		}
	}
}

func TestAStarMatchesAnythingAndNothingElseDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, name := rapid.StringMatching(`[ab/.*]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab/.]{0,6}`).Draw(t, "name")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(name)
		if Matches(pattern, name) != want {
			t.Fatalf("it says %t", !want)
		}
	})
}

func TestAFlawThatTwoScannersFindIsOneFindingWithTheHigherRating(t *testing.T) {
	theirs := Assessment{Findings: []Finding{{ID: "A", Package: "p", Severity: Low, Aliases: []string{"X"}}}}
	got := theirs.With(Assessment{Findings: []Finding{{ID: "A", Package: "p", Severity: High, Fixed: "2", Aliases: []string{"Y"}}, {ID: "A", Package: "q"}}})
	want := []Finding{{ID: "A", Package: "p", Severity: High, Fixed: "2", Aliases: []string{"X", "Y"}}, {ID: "A", Package: "q"}}
	if diff := cmp.Diff(want, got.Findings); diff != "" {
		t.Error(diff)
	}
}

func TestTheNeededWaiversAdmitTheImageAndWarnBeforeTheyEnd(t *testing.T) {
	p := Policy{RejectAtOrAbove: High}
	platforms := []Assessment{{Gaps: []string{"x"}, Findings: []Finding{{ID: "B", Severity: High}, {ID: "A", Severity: Critical}, {ID: "C", Severity: Low}}}}
	needed := p.Judge([]string{"app"}, platforms, lastMoment).NeededWaivers
	if !slices.Equal(needed, []string{"A", "B", UnassessedID}) {
		t.Fatalf("it needs %v", needed)
	}
	for _, id := range needed {
		p.Waivers = append(p.Waivers, Waiver{Image: "app", ID: id, Until: Day{lastMoment}})
	}
	if j := p.Judge([]string{"app"}, platforms, lastMoment); j.Verdict != Accepted || len(j.Warnings) != 3 || !strings.Contains(j.Warnings[0], "expires after 2027-03-01") {
		t.Errorf("got %+v", j)
	}
	if j := p.Judge([]string{"app"}, platforms, lastMoment.AddDate(0, 0, -15)); len(j.Warnings) != 0 {
		t.Errorf("it warns too early: %v", j.Warnings)
	}
}
