package rollout

import (
	"fmt"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestARejectionNamesTheNodesThatAlreadyRunAFinding(t *testing.T) {
	s := newSite(t)
	s.Image("1", "libx")
	s.Image("2", "liby")
	s.Image("3", "libx")
	s.Declare("a=app", "b=app", "c=app")
	s.App("1")
	s.apply("a", "b")
	s.App("2")
	s.apply("b")
	s.Advise("SAMPLE-1", "libx")
	s.App("3")
	p, err := s.plan()
	fleettest.RequireError(t, err, fault.Refused, "SAMPLE-1")
	if got := fmt.Sprint(p.Images[0].Findings[0].RunningOn); got != "[a]" {
		t.Errorf("it runs on %s; b only keeps it for a rollback, and c never had it", got)
	}

	s.App("1")
	result := imagetest.Must(s.tryApply("a"))
	if got := fmt.Sprint(result.Images[0].Findings[0].RunningOn); got != "[a]" {
		t.Errorf("after an apply that keeps the digest, it runs on %s", got)
	}
}

func TestANodeRunsOnlyTheFindingsThatApplyToItsPlatform(t *testing.T) {
	n := &node{}
	n.lastHello.Architecture = "arm64"
	for _, c := range []struct {
		finding policy.Finding
		want    bool
	}{
		{policy.Finding{Platform: "linux/arm64/v8"}, true},
		{policy.Finding{Platform: "linux/arm64", Waived: true}, true},
		{policy.Finding{Platform: "unknown/unknown"}, true},
		{policy.Finding{Platform: "linux/amd64"}, false},
		{policy.Finding{Platform: "linux/arm64", NotAffected: "the symbol isn't linked"}, false},
	} {
		if got := n.isAffectedBy(c.finding); got != c.want {
			t.Errorf("%+v: got %t", c.finding, got)
		}
	}
}
