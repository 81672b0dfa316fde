package policy

import (
	"strings"
	"testing"
	"time"
)

func TestOnlyMalwareRejectsAnImageThatOnlyWarns(t *testing.T) {
	strict := Policy{RejectAtOrAbove: High, Unrated: High}
	judge := func(ids ...string) Judgement {
		found := Assessment{Packages: 1}
		for _, id := range ids {
			found.Findings = append(found.Findings, Finding{ID: id, Package: "p", Severity: Critical, Fixed: "2"})
		}
		return strict.Judge([]string{"a"}, []Assessment{found}, time.Now()).OnlyWarning()
	}
	if j := judge("CVE-2099-0001"); j.Verdict != Accepted || len(j.Blocking()) > 0 || !strings.Contains(strings.Join(j.Warnings, ""), "CVE-2099-0001") {
		t.Errorf("with a flaw: %+v", j)
	}
	if j := judge("CVE-2099-0001", "MAL-2099-1"); j.Verdict != Rejected {
		t.Errorf("with malware: %+v", j)
	}
}
