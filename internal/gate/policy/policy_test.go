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

func TestAVulnerabilityThatTwoScannersFindIsOneFinding(t *testing.T) {
	for name, c := range map[string]struct{ theirs, ours, want Finding }{
		"the higher rating, and the only fix": {
			Finding{Severity: Low, Aliases: []string{"X"}, FixNote: "only in 9.x"},
			Finding{Severity: High, Aliases: []string{"Y"}, Fixed: "2"},
			Finding{Severity: High, Aliases: []string{"X", "Y"}, Fixed: "2"},
		},
		"a note on the same fix":    {Finding{Fixed: "2"}, Finding{Fixed: "2", FixNote: "Pro"}, Finding{Fixed: "2", FixNote: "Pro"}},
		"a note on another fix":     {Finding{Fixed: "2"}, Finding{Fixed: "3", FixNote: "Pro"}, Finding{Fixed: "2"}},
		"only the first rules out":  {Finding{NotAffected: "a"}, Finding{}, Finding{}},
		"only the second rules out": {Finding{}, Finding{NotAffected: "b"}, Finding{}},
		"both rule it out":          {Finding{NotAffected: "a"}, Finding{NotAffected: "b"}, Finding{NotAffected: "a"}},
		"only one knows the layer":  {Finding{}, Finding{Layer: Layer{Number: 2}}, Finding{Layer: Layer{Number: 2}}},
	} {
		other := Finding{Package: "other"}
		got := Assessment{Findings: []Finding{c.theirs}}.With(Assessment{Findings: []Finding{c.ours, other}})
		if diff := cmp.Diff([]Finding{c.want, other}, got.Findings); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestTheNeededWaiversAdmitTheImageAndWarnBeforeTheyEnd(t *testing.T) {
	p := Policy{RejectAtOrAbove: High}
	platforms := []Assessment{{Gaps: []string{"x"}, Lifetimes: []Lifetime{{Name: "Old 1"}}, Findings: []Finding{
		{ID: "B", Package: "libssl3", Source: "openssl", Path: "/db", PURL: "pkg:deb/debian/libssl3", Severity: High},
		{ID: "B", Package: "openssl", Path: "/db", PURL: "pkg:deb/debian/openssl", Severity: High},
		{ID: "A", Package: "stdlib", Path: "/gosu", Severity: Critical},
		{ID: "C", Package: "stdlib", Severity: Low},
	}}}
	needed := p.Judge([]string{"app"}, platforms, lastMoment).NeededWaivers
	want := []Waiver{{ID: "B", Package: "openssl"}, {ID: "A", Package: "stdlib", Path: "/gosu"}, {ID: EndOfLifeID}, {ID: UnassessedID}}
	if !slices.Equal(needed, want) {
		t.Fatalf("it needs %v", needed)
	}
	for _, w := range needed {
		w.Image = "app"
		p.Waivers = append(p.Waivers, w) // long expired, and replaced by the next
		w.Until = Day{lastMoment}
		p.Waivers = append(p.Waivers, w)
	}
	j := p.Judge([]string{"app"}, platforms, lastMoment)
	if j.Verdict != Accepted || len(j.NeededWaivers) != 0 || len(j.Warnings) != 4 || !strings.Contains(j.Warnings[0], "expires after 2027-03-01") {
		t.Errorf("got %+v", j)
	}
	if j := p.Judge([]string{"app"}, platforms, lastMoment.AddDate(0, 0, -15)); len(j.Warnings) != 0 {
		t.Errorf("it warns too early: %v", j.Warnings)
	}
}

func TestAnEndOfLifeIsSaidWhateverDecidesTheVerdict(t *testing.T) {
	const said = "end of life: Old 1 has had no security updates since 2027-03-01"
	blocking := []Finding{{ID: "CVE-1", Severity: High}}
	stale := []Covered{{Ecosystem: "Go"}}
	for name, c := range map[string]struct {
		Assessment
		waived string
		want   Verdict
	}{
		"alone":                   {want: Unassessed},
		"waived":                  {waived: EndOfLifeID, want: Accepted},
		"waived as unassessed":    {waived: UnassessedID, want: Unassessed},
		"a finding":               {Assessment{Findings: blocking}, "", Rejected},
		"a finding, and waived":   {Assessment{Findings: blocking}, EndOfLifeID, Rejected},
		"a gap":                   {Assessment{Gaps: []string{"x"}}, "", Unassessed},
		"a gap, and waived":       {Assessment{Gaps: []string{"x"}}, EndOfLifeID, Unassessed},
		"a gap that is waived":    {Assessment{Gaps: []string{"x"}}, UnassessedID, Unassessed},
		"no advisories":           {Assessment{NoAdvisories: true}, "", Failed},
		"an invalid advisory":     {Assessment{InvalidAdvisories: []InvalidAdvisory{{}}}, "", Failed},
		"old advisories":          {Assessment{Covered: stale}, EndOfLifeID, Failed},
		"another scanner says so": {Assessment{Lifetimes: []Lifetime{{Name: "old 1.4"}}}, "", Unassessed},
	} {
		c.Packages = 1
		c.Lifetimes = append(c.Lifetimes, Lifetime{"Old 1", lastMoment}, Lifetime{"Old 1", lastMoment})
		p := Policy{RejectAtOrAbove: High, MaxAdvisoryAge: time.Hour, Waivers: []Waiver{{Image: "*", ID: c.waived, Until: Day{lastMoment}}}}
		j := p.Judge([]string{"app"}, []Assessment{c.Assessment}, lastMoment)
		if j.Verdict != c.want || !strings.Contains(j.Reason, said) || strings.Count(j.Reason, "end of life") != 1 || !slices.Contains(j.BlindSpots, said) {
			t.Errorf("%s: got %s (%s), want %s", name, j.Verdict, j.Reason, c.want)
		}
	}
}

func TestAnEndOfLifeDrawsAWarningForItsLast90Days(t *testing.T) {
	platforms := []Assessment{{Packages: 1, Lifetimes: []Lifetime{{"Old 1", lastMoment}}}}
	for ahead, warnings := range map[time.Duration]int{90*24*time.Hour + 1: 0, 90 * 24 * time.Hour: 1, 1: 1} {
		j := Policy{}.Judge(nil, platforms, lastMoment.Add(-ahead))
		if j.Verdict != Accepted || len(j.Warnings) != warnings {
			t.Errorf("%s ahead: %s, %q", ahead, j.Verdict, j.Warnings)
		}
	}
}

func TestReasons(t *testing.T) {
	amd64 := func(findings ...Finding) Assessment {
		return Assessment{Platform: "linux/amd64", Packages: 1, Findings: findings}
	}
	arm64 := Assessment{Platform: "linux/arm64", Packages: 1}
	unrated := Finding{ID: "GO-1", Package: "p", Version: "1", Fixed: "2"}
	for want, platforms := range map[string][]Assessment{
		"1 package, no findings; the program that it starts, /srv, was not identified": {{Packages: 1, Unidentified: "/srv"}},
		"1 package, 1 finding, none blocking (1 not applicable)":                       {amd64(Finding{Severity: Critical, NotAffected: "x"})},
		"GO-1 (unrated, counted as high) in p 1, fixed in 2":                           {amd64(unrated)},
		"GO-1 (unrated, counted as high) in p 1 on linux/amd64, fixed in 2":            {amd64(unrated), arm64},
		"MAL-1 (low) in p 1, malware; remove it": {
			amd64(Finding{ID: "MAL-1", Severity: Low, Package: "p", Version: "1", NotAffected: "x"}),
		},
		"MAL-1 (low) in p 1, malware; remove it; and 1 more at or above high": {
			amd64(unrated, Finding{ID: "MAL-1", Severity: Low, Package: "p", Version: "1"}),
		},
		"CVE-1 (high) in p 1, fixed in 2 (needs Ubuntu Pro)": {
			amd64(Finding{ID: "CVE-1", Severity: High, Package: "p", Version: "1", Fixed: "2", FixNote: "needs Ubuntu Pro"}),
		},
	} {
		if got := (Policy{RejectAtOrAbove: High, Unrated: High}).Judge(nil, platforms, lastMoment).Reason; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
