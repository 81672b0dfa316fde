package rollout

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// farm is a site whose nodes run containers.
type farm struct {
	*site
	mu sync.Mutex
	// events are each "NODE stop" and "NODE start" of a container called main.
	events []string
	// refuse, if set, may fail a container's start on a node.
	refuse func(node, command string) bool
}

func newFarm(t *testing.T, nodes ...string) *farm {
	f := &farm{site: newSite(t)}
	f.Engine = enginetest.NewFake(engine.Docker)
	f.Image("1", "a")
	f.Declare(nodes...)
	f.Engine.Before = func(verb, name string) error {
		for _, node := range nodes {
			node, _, _ = strings.Cut(node, "=")
			if name != f.nameOf(node, "srv.main") || verb != "start" && verb != "stop" {
				continue
			}
			f.mu.Lock()
			f.events = append(f.events, node+" "+verb)
			f.mu.Unlock()
			if verb == "start" && f.refuse != nil && f.refuse(node, f.Engine.Spec(name).Command[2]) {
				return errors.New("refused")
			}
		}
		return nil
	}
	f.server("srv", "sleep 1", "")
	return f
}

func (f *farm) nameOf(node, id string) string { return machine.Root(f.Path(node)).ContainerName(id) }

// server writes a module with one container, main.
func (f *farm) server(name, command, rest string) {
	f.Module(name, fmt.Sprintf("images: {box: 'oci:../../layout:1'}\n%s\ninstall:\n"+
		"  - {id: main, type: container, image: box, network: host, command: %q}", rest, command))
}

func (f *farm) applyWide() (Result, error) {
	f.events = nil
	return f.run(f.start(ToApply), Options{Batch: DefaultBatch})
}

// requireStarts takes the nodes in the order in which they started srv.main.
func (f *farm) requireStarts(want string) {
	f.t.Helper()
	var got []string
	for _, event := range f.events {
		if node, started := strings.CutSuffix(event, " start"); started {
			got = append(got, node)
		}
	}
	if got := strings.Join(slices.Compact(got), " "); got != want {
		f.t.Errorf("the starts were %q, want %q\n%s", got, want, f.Log())
	}
}

func (f *farm) requireCommand(node, id, want string) {
	f.t.Helper()
	name := f.nameOf(node, id)
	running := imagetest.Must(f.Engine.Inspect(f.t.Context(), name)).Running()
	if got := f.Engine.Spec(name).Command[2]; got != want || !running {
		f.t.Errorf("%s on %s has %q, want %q; running: %t", id, node, got, want, running)
	}
}

func (f *farm) requireOrder(want string) {
	f.t.Helper()
	if got := fmt.Sprint(imagetest.Must(f.plan()).Order); got != want {
		f.t.Errorf("the order is %s, want %s", got, want)
	}
}

// requireApplied checks that the state has a release as applied, and as whole on a node.
func (f *farm) requireApplied(release *state.Release, node spec.Name) {
	f.t.Helper()
	saved := f.OpenBare(project.WithState).Project.State
	entry := saved.Nodes[node].Latest()
	if saved.Releases[release.ID].Outcome != state.Applied || entry.Release != release.ID || entry.Pending || entry.Partial {
		f.t.Errorf("the state has %+v, and for %s %+v", saved.Releases[release.ID], node, entry)
	}
}

func TestAnUpdateARotationAndARollbackChangeOneCopyAtATime(t *testing.T) {
	f := newFarm(t, "a=srv", "b=srv", "c=srv")
	f.requireOrder("[]")
	f.apply()
	oneAtATime := func(result Result, err error) {
		t.Helper()
		imagetest.Check(err)
		if got := strings.Join(f.events, ", "); got != "a stop, a start, b stop, b start, c stop, c start" {
			t.Errorf("release %d went: %s", result.Release.Number, got)
		}
	}
	f.server("srv", "sleep 2", "")
	f.requireOrder("[{srv [[a] [b] [c]]}]")
	oneAtATime(f.applyWide())

	f.events = nil
	back := imagetest.Must(StartRollback(t.Context(), f.OpenBare(project.WithState), "", nil))
	oneAtATime(f.run(back, Options{Batch: DefaultBatch}))

	withSecret := func(name string) {
		f.Module("srv", "images: {box: 'oci:../../layout:1'}\nown_secrets: {"+name+": {path: /key}}\ninstall:\n"+
			"  - {id: main, type: container, image: box, command: sleep 1, volumes: ['/key:/key']}")
	}
	withSecret("old")
	f.apply()
	withSecret("new")
	oneAtATime(f.applyWide())
}

func TestWhatRestartsNothingTakesNoTurns(t *testing.T) {
	f := newFarm(t, "a=srv,plain", "b=srv,plain", "c=srv,plain")
	f.apply()
	f.edition("two")
	f.requireOrder("[]")
	f.server("srv", "sleep 2", "")
	r := f.start(ToPlan)
	defer r.Close()
	r.AllAtOnce = true
	if order := imagetest.Must(r.Plan(t.Context(), ignoreVerdicts)).Order; len(order) > 0 {
		t.Errorf("all at once: %v", order)
	}
}

func TestARenamedContainerTakesTurns(t *testing.T) {
	f := newFarm(t, "a=srv", "b=srv")
	f.apply()
	f.Module("srv", "images: {box: 'oci:../../layout:1'}\ninstall: [{id: other, type: container, image: box, command: sleep 1}]")
	f.requireOrder("[{srv [[a] [b]]}]")
}

func TestABadReleaseReachesOnlyOneCopy(t *testing.T) {
	f := newFarm(t, "a=srv", "b=srv")
	f.apply()
	f.server("srv", "exit 1", "")
	result, err := f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "every node is back at its last release")
	f.requireOutcomes(result, Reverted, Skipped)
	f.requireStarts("a")
}

func TestARevertTakesTurnsAndBeginsWithTheCopyThatFailed(t *testing.T) {
	f := newFarm(t, "a=srv", "b=srv", "c=srv")
	f.apply()
	f.server("srv", "sleep 2", "")
	f.refuse = func(node, command string) bool { return node == "c" && command == "sleep 2" }
	result, _ := f.applyWide()
	f.requireOutcomes(result, Reverted, Reverted, Reverted)
	if got := strings.Join(f.events, ", "); !strings.HasSuffix(got, "c start, a stop, a start, b stop, b start") {
		t.Errorf("it went: %s", got)
	}
}

func TestARevertSparesTheWorkingCopyIfTheOldVersionNoLongerStarts(t *testing.T) {
	f := newFarm(t, "a=srv", "b=srv")
	f.apply()
	f.server("srv", "sleep 2", "")
	f.refuse = func(node, command string) bool { return node == "b" || command == "sleep 1" }
	result, err := f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "not all of it could be taken back")
	f.requireOutcomes(result, Stopped, Stopped)
	f.requireCommand("a", "srv.main", "sleep 2")
}

const wellUnlessIll = "health_checks: [{command: 'test ! -e ill', interval: 1ms, retries: 0, failure_threshold: 1}]"

func TestAFixGoesToTheBrokenCopiesFirst(t *testing.T) {
	f := newFarm(t, "a=srv", "b=srv", "c=srv")
	f.server("srv", "sleep 1", wellUnlessIll)
	f.apply()
	f.Write("b/ill", "")
	f.Engine.Break(f.nameOf("c", "srv.main"))
	f.server("srv", "sleep 2", "")
	f.requireOrder("[{srv [[c] [b] [a]]}]")
	imagetest.Must(f.applyWide())
	f.requireStarts("c b a")

	for _, node := range []string{"a", "b", "c"} {
		f.Engine.Break(f.nameOf(node, "srv.main"))
	}
	f.server("srv", "sleep 3", "")
	f.requireOrder("[]")
	f.requireOutcomes(imagetest.Must(f.applyWide()), Applied, Applied, Applied)
}

func TestACopyThatStillFailsHoldsTheRestBack(t *testing.T) {
	for name, breakIt := range map[string]func(*farm){
		"its check fails": func(f *farm) { f.Write("a/ill", "") },
		"it crashes":      func(f *farm) { f.Engine.Break(f.nameOf("a", "srv.main")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(t, "a=srv", "b=srv,plain")
			f.server("srv", "sleep 1", wellUnlessIll)
			f.apply()
			f.server("srv", "sleep 2", wellUnlessIll)
			f.apply("a")
			breakIt(f)
			f.edition("two")
			result, err := f.applyWide()
			fleettest.RequireError(t, err, fault.Failed, "node a: container srv.main: ")
			if held := result.Nodes[1].Held; fmt.Sprint(held) != "[{srv its copy on a fails}]" || result.Release.Outcome != state.Stopped {
				t.Errorf("got %v in %+v", held, result.Release)
			}
			f.requireCommand("b", "srv.main", "sleep 1")
			f.requireFile("b/conf", "two")

			f.requireOutcomes(f.apply("b"), Applied)
			f.requireCommand("b", "srv.main", "sleep 2")
		})
	}
}

func TestAFailedRepairRevertsNoFix(t *testing.T) {
	for name, nodes := range map[string][]string{
		"before it":       {"a=srv,plain"},
		"after it":        {"a=plain,srv"},
		"on another node": {"a=srv", "b=plain"},
		"in a later wave": {"a=web,srv", "b=db"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(t, nodes...)
			f.apply()
			f.Engine.Break(f.nameOf("a", "srv.main"))
			fixed := nodes[len(nodes)-1][:1]
			// The second time, the repair is one that an earlier apply left unfinished.
			for _, edition := range []string{"two", "three"} {
				f.edition(edition)
				result, err := f.applyWide()
				fleettest.RequireError(t, err, fault.Failed, "node a: container srv.main: it didn't become ready")
				f.requireFile(fixed+"/conf", edition)
				f.requireApplied(result.Release, spec.Name(fixed))
				if a := result.Nodes[0]; a.Outcome != Applied || !slices.Equal(a.Faults, []string{"srv.main"}) || a.Done != len(a.Steps)-1 {
					t.Errorf("got %+v", a)
				}
			}
		})
	}
}

func TestAFailedCommandOrCheckThatOnlyFollowsARepairRevertsNoFix(t *testing.T) {
	for name, rest := range map[string]string{
		"run":   "  - {id: reload, type: run, restart_on: [f], command: 'test ! -e ill'}",
		"phase": "phases: [{name: validate, command: 'test ! -e ill'}]",
		"check": wellUnlessIll,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(t, "a=old,plain")
			f.Module("old", "install:\n  - {id: f, type: file, path: /f, content: f}\n"+rest)
			f.Module("plain", "install: [{id: conf, type: file, path: /conf, content: one}]")
			f.apply()
			f.Remove("a/f")
			f.Write("a/ill", "")
			f.Module("plain", "install: [{id: conf, type: file, path: /conf, content: two}]")
			result, err := f.applyWide()
			fleettest.RequireError(t, err, fault.Failed, "nothing was reverted")
			f.requireFile("a/conf", "two")
			f.requireApplied(result.Release, "a")

			f.Remove("a/ill")
			f.apply()
			if !imagetest.Must(f.plan()).Idle() {
				t.Error("something is left to do")
			}
		})
	}
}

func TestARepairThatLacksItsMountStandsInNoFixsWay(t *testing.T) {
	f := newFarm(t, "a=srv", "b=plain")
	f.Module("srv", "images: {box: 'oci:../../layout:1'}\ninstall: [{id: main, type: container, image: box, command: sleep 1, volumes: ['/disk:/disk']}]")
	f.Write("a/disk/file", "")
	f.apply()
	imagetest.Check(f.Engine.Stop(t.Context(), f.nameOf("a", "srv.main")))
	f.Remove("a/disk")
	_, err := f.plan()
	fleettest.RequireError(t, err, fault.Failed, "node a: container srv.main: its mount /disk is missing")

	f.edition("two")
	result, err := f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "node a: container srv.main: its mount /disk is missing")
	f.requireStarts("")
	f.requireFile("b/conf", "two")
	f.requireApplied(result.Release, "b")
}

func TestARevertLeavesAFaultAlone(t *testing.T) {
	f := newFarm(t, "a=srv,plain")
	f.apply()
	f.Engine.Break(f.nameOf("a", "srv.main"))
	f.edition("two")
	f.Write("a/ill", "")
	result, err := f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "every node is back at its last release")
	fleettest.RequireError(t, err, fault.Failed, "container srv.main")
	f.requireOutcomes(result, Reverted)
	f.requireFile("a/conf", "one")
}

func TestABrokenProviderHoldsBackOnlyTheConsumersThatRequireIt(t *testing.T) {
	for name, nodes := range map[string][]string{
		"on one node": {"a=srv,needy,modest"},
		"on two":      {"a=srv", "b=needy,modest"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(t, nodes...)
			consumers := func(command string) {
				f.server("needy", command, "requires: [srv]")
				f.server("modest", command, "optional: [srv]")
			}
			consumers("sleep 1")
			f.apply()
			f.Engine.Break(f.nameOf("a", "srv.main"))
			consumers("sleep 2")
			result, err := f.applyWide()
			fleettest.RequireError(t, err, fault.Failed, "nothing was reverted")
			last := result.Nodes[len(nodes)-1]
			if fmt.Sprint(last.Held) != "[{needy its provider a/srv fails}]" || last.Outcome != Stopped {
				t.Errorf("got %+v", last)
			}
			f.requireCommand(string(last.Name), "needy.main", "sleep 1")
			f.requireCommand(string(last.Name), "modest.main", "sleep 2")

			f.server("srv", "sleep 2", "")
			f.requireApplied(f.apply().Release, last.Name)
			f.requireCommand(string(last.Name), "needy.main", "sleep 2")
		})
	}
}

func TestAnUnchangedContainersCheckIsTheReleasesFaultOnlyIfItPassedBefore(t *testing.T) {
	for _, passedBefore := range []bool{false, true} {
		t.Run(fmt.Sprint(passedBefore), func(t *testing.T) {
			f := newFarm(t, "a=plain,srv")
			module := func(edition string) {
				f.Module("srv", "images: {box: 'oci:../../layout:1'}\ntimeout: 1\ninstall:\n"+
					"  - {id: main, type: container, image: box, command: 'touch /well; sleep 1', ready: {command: test -e /well}}\n"+
					"  - {id: later, type: file, path: /later, content: "+edition+"}")
			}
			module("one")
			f.apply()
			sicken := func(Plan) {
				spec := f.Engine.Spec(f.nameOf("a", "srv.main"))
				spec.Command = enginetest.Shell("sleep 1")
				imagetest.Check(f.Engine.Remove(t.Context(), spec.Name))
				imagetest.Check(f.Engine.Create(t.Context(), spec))
				imagetest.Check(f.Engine.Start(t.Context(), spec.Name))
			}
			want := "two"
			if passedBefore {
				f.beforeApply = sicken
				want = "one"
			} else {
				sicken(Plan{})
			}
			module("two")
			f.edition("two")
			_, err := f.applyWide()
			fleettest.RequireError(t, err, fault.Failed, "it comes after srv.main")
			f.requireFile("a/conf", want)
			f.requireFile("a/later", "one")
		})
	}
}

func TestAFaultInAProviderKeepsItsLastWaveDue(t *testing.T) {
	f := newFarm(t, "a=db", "b=web")
	f.Module("db", `provides: [database]
grants: {database: /grants}
receives: {database: /consumers}
install:
  - {id: f, type: file, path: /f, content: f}
  - {id: sync, type: run, restart_on: [f, received-database], command: "test ! -e ill && cp consumers synced"}`)
	f.apply()
	f.Remove("a/f")
	f.Write("a/ill", "")
	f.Declare("a=db", "b")
	result, err := f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "nothing was reverted")
	f.requireOutcomes(result, Stopped, Applied)
	f.requireFile("b/conf", "")

	f.Remove("a/ill")
	f.apply()
	if synced := f.Read("a/synced"); strings.Contains(synced, "b_web") {
		t.Errorf("the provider still has %s", synced)
	}
}

func TestApplyingAStoppedReleaseAgainDoesNotMakeItApplied(t *testing.T) {
	f := newFarm(t, "a=srv")
	f.apply()
	f.server("srv", "exit 1", "")
	for range 2 {
		result, err := f.run(f.start(ToApply), Options{Batch: 1, Stop: true})
		if err == nil || result.Release.Outcome != state.Stopped || result.Nodes[0].Outcome != Stopped {
			t.Errorf("got %v and %+v", err, result.Release)
		}
	}
}
