package rollout

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

type site struct {
	*fleettest.Site
	t *testing.T
	// renders counts those of the last rollout, and beforeApply runs between its plan and its apply.
	renders     int
	beforeApply func(Plan)
}

// newSite has a provider, db, and its consumer, web. Each writes an edition to /conf, and then
// runs a check that fails on a node with the file /ill, unless the edition is the first.
func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{Site: fleettest.New(t), t: t}
	s.edition("one")
	return s
}

func (s *site) edition(name string) {
	install := fmt.Sprintf(`install:
  - {id: conf, type: file, path: /conf, content: %s}
  - {id: check, type: run, restart_on: [conf], command: "test ! -e ill || grep -q one conf"}`, name)
	s.Module("db", "provides: [database]\ngrants: {database: /grants}\n"+install)
	s.Module("web", "requires: [database]\nsecrets: {database: /secret}\n"+install)
	s.Module("plain", install)
}

func (s *site) start(purpose Purpose, names ...string) *Rollout {
	s.t.Helper()
	r, err := Start(s.t.Context(), s.Open(), names, purpose)
	if err != nil {
		s.t.Fatal(err)
	}
	s.renders = 0
	r.wire = func(in render.Inputs, faults *yamldoc.Faults) *render.Fleet {
		s.renders++
		return render.New(in, faults)
	}
	return r
}

func ignoreVerdicts([]gate.Result) {}

func (s *site) plan(names ...string) (Plan, error) {
	r := s.start(ToPlan, names...)
	defer r.Close()
	return r.Plan(s.t.Context(), ignoreVerdicts)
}

func (s *site) run(r *Rollout, options Options) (Result, error) {
	defer r.Close()
	p, err := r.Plan(s.t.Context(), ignoreVerdicts)
	if err != nil {
		return Result{}, err
	}
	if s.beforeApply != nil {
		s.beforeApply(p)
	}
	return r.Apply(s.t.Context(), p, options)
}

func (s *site) tryApply(names ...string) (Result, error) {
	return s.run(s.start(ToApply, names...), Options{Batch: 1})
}

func (s *site) apply(names ...string) Result {
	s.t.Helper()
	result, err := s.tryApply(names...)
	if err != nil {
		s.t.Fatalf("%v\n%s", err, s.Log())
	}
	return result
}

func (s *site) rollBack(release string) (Result, error) {
	r, err := StartRollback(s.t.Context(), s.OpenBare(project.WithState), release, nil)
	if err != nil {
		return Result{}, err
	}
	return s.run(r, Options{Batch: 1})
}

func (s *site) requireFile(name, want string) {
	s.t.Helper()
	if got := s.Read(name); got != want {
		s.t.Errorf("%s has %q, want %q", name, got, want)
	}
}

func (s *site) requireOutcomes(result Result, want ...Outcome) {
	s.t.Helper()
	var got []Outcome
	for _, n := range result.Nodes {
		got = append(got, n.Outcome)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the outcomes are %v, want %v", got, want)
	}
}

func TestTheFleetIsRenderedOnceForEachStateThatItPassesThrough(t *testing.T) {
	s := newSite(t)
	s.Image("1", "a")
	s.Image("2", "b")
	s.App("1")
	s.Declare("a=db", "b=web,app")
	requireRenders := func(what string, want int) {
		t.Helper()
		if s.renders != want {
			t.Errorf("%s took %d renders, want %d", what, s.renders, want)
		}
	}
	imagetest.Must(s.plan())
	requireRenders("a first plan", 1)
	s.apply()
	requireRenders("a first apply, which mints", 2)
	s.apply()
	requireRenders("an apply with no change", 1)
	s.edition("two")
	s.App("2")
	s.apply()
	requireRenders("an update", 1)
	s.apply("b")
	requireRenders("an apply of one node", 1)
	s.Declare("a=db", "b=app")
	s.apply()
	requireRenders("an apply with a last wave", 2)
	s.requireFile("a/grants/b.web.secret", "")
}

func TestApplyingLeavesThePlanAsItWas(t *testing.T) {
	s := newSite(t)
	s.Image("1", "a")
	s.App("1")
	s.Declare("a=db", "b=web,app", "c=web")
	var agreed Plan
	var before string
	describe := func(p Plan) string {
		return string(imagetest.Must(json.Marshal(p))) + p.draft.next.Fingerprint().String()
	}
	s.beforeApply = func(p Plan) {
		agreed = p
		before = describe(p)
	}
	for _, nodes := range [][]string{{"a=db", "b=web,app", "c=web"}, {"a=db", "b=web,app", "c"}} {
		s.Declare(nodes...)
		s.apply()
		if after := describe(agreed); after != before {
			t.Errorf("the plan was\n%s\nand is\n%s", before, after)
		}
	}
}

func TestAPlanChangesNeitherResourcesNorState(t *testing.T) {
	s := newSite(t)
	s.Declare("a=db", "b=web")
	p := imagetest.Must(s.plan())
	if _, nodes := p.Changes(); nodes != 2 || len(p.Minted) != 1 || len(p.Bindings) != 1 {
		t.Errorf("got %+v", p)
	}
	s.requireFile("a/conf", "")
	s.requireFile(state.NodeFile("a"), "")
}

func TestAPlanThatFailsSaysWhichNodeDidAndKeepsTheOthersSteps(t *testing.T) {
	s := newSite(t)
	s.Declare("a=plain", "b=plain")
	s.Write("b/conf/in-the-way", "")
	p, err := s.plan()
	fleettest.RequireError(t, err, fault.Failed, "node b: ")
	if p.Nodes[0].Err != nil || len(p.Nodes[0].Steps) == 0 || p.Nodes[1].Err == nil || p.Nodes[1].Steps != nil {
		t.Errorf("got %+v", p.Nodes)
	}
}

func TestAFailureRevertsTheNodesThatChangedAndStartsNoOther(t *testing.T) {
	s := newSite(t)
	s.Declare("a=db", "b=web", "c=web", "d")
	s.apply()
	s.edition("two")
	s.Write("b/ill", "")
	result, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Failed, "every node is back at its last release")
	s.requireOutcomes(result, Reverted, Reverted, Skipped, Unchanged)
	if failed := result.Nodes[1]; failed.FailedAt.ID != "web.check" || failed.Done != 1 || result.Release.Outcome != state.Reverted {
		t.Errorf("got %+v in %+v", failed, result.Release)
	}
	for _, node := range []string{"a", "b", "c"} {
		s.requireFile(node+"/conf", "one")
	}
}

func TestAStoppedReleaseStaysUntilARollback(t *testing.T) {
	s := newSite(t)
	s.Declare("a=db", "b=web")
	s.apply()
	s.edition("two")
	s.Write("b/ill", "")
	result, err := s.run(s.start(ToApply), Options{Batch: 1, Stop: true})
	fleettest.RequireError(t, err, fault.Failed, "the nodes were left as they are")
	s.requireOutcomes(result, Applied, Stopped)
	s.requireFile("b/conf", "two")

	result = imagetest.Must(s.rollBack(""))
	s.requireOutcomes(result, Applied, Applied)
	s.requireFile("a/conf", "one")
	s.requireFile("b/conf", "one")
	_, err = s.rollBack("2")
	fleettest.RequireError(t, err, fault.Invalid, "release 2 is stopped")
	_, err = s.rollBack("9")
	fleettest.RequireError(t, err, fault.Invalid, `there is no release "9"`)
}

func TestAModuleThatCannotBeRevertedStopsTheWholeFleet(t *testing.T) {
	s := newSite(t)
	s.Module("migration", "revert: false\ninstall: [{id: run, type: run, command: 'false'}]")
	s.Declare("a=plain", "b=migration")
	result, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Failed, "the module migration says `revert: false`")
	s.requireOutcomes(result, Applied, Stopped)
}

func TestANodeThatChangesAfterThePlanStopsTheApplyBeforeAnythingIsSaved(t *testing.T) {
	s := newSite(t)
	s.Declare("a=plain", "b=plain")
	s.apply()
	s.edition("two")
	saved := s.Read(state.NodeFile("a"))
	s.beforeApply = func(Plan) { s.Remove("b/var/lib/outfit/" + journal.RecordFile) }
	result, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Failed, "no resource was changed on any node")
	s.requireOutcomes(result, Skipped, Skipped)
	s.requireFile("a/conf", "one")
	s.requireFile(state.NodeFile("a"), saved)
}

func TestApplyingOneNodeNamesThoseThatItLeavesBehind(t *testing.T) {
	s := newSite(t)
	s.Declare("a=plain", "b=plain", "c")
	s.apply()
	s.edition("two")
	if p := imagetest.Must(s.plan("a")); !slices.Equal(p.Behind, []spec.Name{"b"}) {
		t.Errorf("got %v", p.Behind)
	}
}

func TestOnlyOneApplyRunsInAFolder(t *testing.T) {
	s := newSite(t)
	s.Declare("a=plain")
	defer s.start(ToApply).Close()
	_, err := Start(t.Context(), s.Open(), nil, ToApply)
	fleettest.RequireError(t, err, fault.Failed, "another apply is running")
}

func TestAnAdvisoryThatArrivesAfterThePlanStillRefuses(t *testing.T) {
	s := newSite(t)
	s.Image("1", "libx")
	s.App("1")
	s.Declare("a=app")
	s.beforeApply = func(Plan) { s.Advise("SAMPLE-1", "libx") }
	result, err := s.tryApply()
	fleettest.RequireError(t, err, fault.Refused, "SAMPLE-1")
	if result.Images[0].Accepted() || result.Release != nil {
		t.Errorf("got %+v", result)
	}
	s.requireFile("a/app/tag", "")
}

func TestRemovalsGoInTheWaveOfTheStepAfterThem(t *testing.T) {
	placed := func(name spec.Name, wave int) *wiring.Placed {
		return &wiring.Placed{Instance: spec.Instance{Module: name}, Wave: wave}
	}
	modules := []*wiring.Placed{placed("db", 1), placed("web", 3)}
	remove := plan.Step{Action: plan.Remove, ID: "old.x"}
	db := plan.Step{Action: plan.Update, ID: "db.x"}
	web := plan.Step{Action: plan.Update, ID: "web.x"}
	for _, c := range []struct {
		steps []plan.Step
		want  []int
	}{
		{[]plan.Step{db, web}, []int{1, 3}},
		{[]plan.Step{remove, web}, []int{3, 3}},
		{[]plan.Step{remove, db, web}, []int{1, 1, 3}},
		{[]plan.Step{remove}, []int{1}},
	} {
		if got := waveNumbers(modules, c.steps); !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v, want %v", c.steps, got, c.want)
		}
	}
}
