package policy

import "testing"

func TestAFlawIsTheSameAcrossVersionsAliasesAndBinaryPackages(t *testing.T) {
	f := Finding{ID: "DSA-1", Aliases: []string{"CVE-1"}, Package: "libssl3", Source: "openssl", Version: "2"}
	for _, c := range []struct {
		other Finding
		want  bool
	}{
		{Finding{ID: "DSA-1", Package: "libssl1.1", Source: "openssl", Version: "1"}, true},
		{Finding{ID: "CVE-1", Package: "openssl"}, true},
		{Finding{ID: "CVE-2", Package: "openssl"}, false},
		{Finding{ID: "DSA-1", Package: "curl"}, false},
	} {
		if f.SameVulnerability(c.other) != c.want || c.other.SameVulnerability(f) != c.want {
			t.Errorf("%+v: want %t", c.other, c.want)
		}
	}
}

func TestMarkingWhatRunsLeavesTheOriginalAsItWas(t *testing.T) {
	j := Judgement{Findings: []Finding{{ID: "A", Blocking: true}, {ID: "B", Blocking: true}}}
	marked := j.WithRunning(func(f Finding) []string { return map[string][]string{"A": {"web1"}}[f.ID] })
	if marked.Upgrades[0].Running() != 1 || marked.Findings[0].RunningOn == nil || j.Findings[0].RunningOn != nil {
		t.Errorf("got %+v from %+v", marked, j)
	}
}
