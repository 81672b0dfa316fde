package rollout

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAFirstReleaseThatFailsLeavesNoResourceAndCanBeTriedAgain(t *testing.T) {
	s := newSite(t)
	s.edition("two")
	s.Declare("a=db", "b=web")
	s.Write("b/ill", "")
	result, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Failed, "every node is back at its last release")
	s.requireOutcomes(result, Reverted, Reverted)
	for _, file := range []string{"a/conf", "a/grants/b.web.secret", "b/conf", "b/secret"} {
		s.requireFile(file, "")
	}

	s.Remove("b/ill")
	s.requireOutcomes(s.apply(), Applied, Applied)
	if s.Read("b/secret") == "" {
		t.Error("the consumer has no credential")
	}
	s.requireFile("a/grants/b.web.secret", s.Read("b/secret"))
}

func TestARevertThatFailsIsNotCalledOne(t *testing.T) {
	s := newSite(t)
	module := func(content string) {
		s.Module("fragile", "install:\n  - {id: conf, type: file, path: /conf, content: "+content+"}\n"+
			"  - {id: check, type: run, restart_on: [conf], command: 'test ! -e ill'}")
	}
	module("one")
	s.Declare("a=fragile")
	s.apply()
	module("two")
	s.Write("a/ill", "")
	result, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Failed, "not all of it could be taken back")
	s.requireOutcomes(result, Stopped)
	if result.Release.Outcome != state.Stopped || len(result.Nodes[0].Reverted.Failed) != 1 {
		t.Errorf("got %+v in %+v", result.Nodes[0].Reverted, result.Release)
	}
	s.requireFile("a/conf", "one")
}

func TestAFailureInTheLastWaveGivesTheConsumerItsCredentialBack(t *testing.T) {
	s := newSite(t)
	s.Module("db", `provides: [database]
grants: {database: /grants}
receives: {database: /consumers}
install:
  - {id: sync, type: run, restart_on: [received-database], command: "grep -q b_web consumers"}`)
	s.Declare("a=db", "b=web")
	s.apply()
	credential := s.Read("b/secret")
	s.Declare("a=db", "b")
	result, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Failed, "every node is back at its last release")
	s.requireOutcomes(result, Reverted, Reverted)
	if failedAt := result.Nodes[0].FailedAt; failedAt == nil || !failedAt.Last {
		t.Errorf("the provider failed at %+v", failedAt)
	}
	s.requireFile("b/secret", credential)
	s.requireFile("a/grants/b.web.secret", credential)
}

func TestAnInterruptBeforeTheFirstStepChangesNothing(t *testing.T) {
	s := newSite(t)
	s.Declare("a=plain")
	s.apply()
	s.edition("two")
	r := s.start(ToApply)
	p := imagetest.Must(r.Plan(t.Context(), ignoreVerdicts))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result, err := r.Apply(ctx, p, Options{Batch: 1})
	r.Close()
	if err == nil || result.Release != nil {
		t.Errorf("got %v and the release %+v", err, result.Release)
	}
	s.requireFile("a/conf", "one")
	if number := s.apply().Release.Number; number != 2 {
		t.Errorf("the next release is %d", number)
	}
}

func TestAMissingSecretIsFoundBeforeAnyNodeIsContacted(t *testing.T) {
	s := newSite(t)
	s.Module("api", "own_secrets: {token: {supplied: true, path: /token}}\ninstall: []")
	s.Declare("a=api")
	_, err := Start(t.Context(), s.Open(), nil, ToApply)
	if err == nil || !strings.Contains(err.Error(), "api/token") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(s.Path("a")); err == nil {
		t.Error("the node has been touched")
	}
}

func TestACheckoutThatLacksTheNodesReleaseIsRefused(t *testing.T) {
	s := newSite(t)
	s.Declare("a=plain")
	s.apply()
	imagetest.Check(os.CopyFS(s.Path("older"), os.DirFS(s.Path(state.Folder))))
	s.edition("two")
	s.apply()
	s.Remove(state.Folder)
	imagetest.Check(os.Rename(s.Path("older"), s.Path(state.Folder)))
	s.edition("three")
	_, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Failed, "this checkout is behind")
	s.requireFile("a/conf", "two")
}

func TestARollbackToAReleaseLeavesALaterNodeItsModules(t *testing.T) {
	s := newSite(t)
	s.Declare("a=plain")
	s.apply()
	_, err := s.rollBack("")
	fleettest.RequireError(t, err, fault.Refused, "there is no earlier release")
	s.edition("two")
	s.Declare("a=plain", "b=plain")
	s.apply()
	result := imagetest.Must(s.rollBack("1"))
	s.requireOutcomes(result, Applied, Unchanged)
	s.requireFile("a/conf", "one")
	s.requireFile("b/conf", "two")
	if result.Release.Restores != 1 || !strings.Contains(s.Log(), "release 1 didn't have b") {
		t.Errorf("got %+v, and\n%s", result.Release, s.Log())
	}
}

func TestMintingMayChangeOnlyWhatThePlanShowed(t *testing.T) {
	file := func(name, content string) resource.Resource {
		return resource.Resource{ID: "m." + name, Body: &resource.File{Path: resource.Path("/" + name), Content: content}}
	}
	declare := func(resources ...resource.Resource) render.Rendered {
		return render.Rendered{Declaration: resource.Declaration{Resources: resources}}
	}
	shown := file("shown", "stand-in")
	quiet := file("quiet", "old")
	minted := file("shown", "minted")
	planned := NodePlan{Steps: []plan.Step{{Action: plan.Create, ID: shown.ID, Key: shown.Key()}}}
	provisional := declare(minted, quiet)
	provisional.Provisional = true
	for name, c := range map[string]struct {
		final   render.Rendered
		allowed bool
	}{
		"a resource with a step": {declare(minted, quiet), true},
		"one with none":          {declare(minted, file("quiet", "new")), false},
		"a further one":          {declare(minted, quiet, file("extra", "")), false},
		"one fewer":              {declare(minted), false},
		"a stand-in is left":     {provisional, false},
	} {
		if err := requireAsPlanned(planned, declare(shown, quiet), c.final); (err == nil) != c.allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
