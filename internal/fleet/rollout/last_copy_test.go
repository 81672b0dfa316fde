package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func (f *farm) requireOutageRefused(wayOn string) {
	f.t.Helper()
	_, err := f.applyWide()
	fleettest.RequireError(f.t, err, fault.Refused, "has the last working copy of")
	fleettest.RequireError(f.t, err, fault.Refused, wayOn)
	f.requireStarts("")
}

func TestNodesThatWaitForEachOtherAreRefusedUntilTheirModulesHaveOneOrder(t *testing.T) {
	f := newFarm(t, "a=srv,api", "b=api,srv")
	f.server("api", "sleep 1", "")
	f.apply()
	f.Engine.Break(f.nameOf("a", "api.main"))
	f.Engine.Break(f.nameOf("b", "srv.main"))
	f.server("srv", "sleep 2", "")
	f.server("api", "sleep 2", "")
	f.requireOutageRefused("list their modules in one order")

	r := f.start(ToPlan)
	r.AllAtOnce = true
	imagetest.Must(r.Plan(t.Context(), ignoreVerdicts))
	r.Close()

	f.Declare("a=srv,api", "b=srv,api")
	f.requireOutcomes(imagetest.Must(f.applyWide()), Applied, Applied)
	f.requireStarts("b a")
}

func TestACopyThatGoesAheadIsNotRefusedWhileAnotherWorks(t *testing.T) {
	f := newFarm(t, "a=srv,db", "b=web,srv", "c=web,srv")
	f.apply()
	f.Engine.Break(f.nameOf("b", "srv.main"))
	f.server("srv", "sleep 2", "")
	f.edition("two")
	imagetest.Must(f.applyWide())
	f.requireStarts("a b c")
}

func TestABrokenCopyOnANodeThatLosesItsProviderIsNotLeftForLast(t *testing.T) {
	f := newFarm(t, "a=srv,web", "b=db,srv", "c")
	f.apply()
	f.Engine.Break(f.nameOf("b", "srv.main"))
	f.server("srv", "sleep 2", "")
	f.Declare("a=srv", "b=srv", "c")
	f.requireOutageRefused("run `outfit apply b` first")
}

func TestARevertSparesTheWorkingCopyOfANodeThatHasBegunToGoBack(t *testing.T) {
	f := newConsumerFarm(t, "a=db,srv", "b=srv")
	f.edition("two")
	f.server("srv", "sleep 2", needsDatabase)
	f.refuse = func(node, command string) bool { return node == "b" || command == "sleep 1" }
	result, err := f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "not all of it could be taken back")
	f.requireOutcomes(result, Stopped, Stopped)
	f.requireFile("a/conf", "one")
	f.requireCommand("a", "srv.main", "sleep 2")
	if spared := fmt.Sprint(result.Nodes[0].Reverted.Spared); spared != "[srv]" {
		t.Errorf("a spared %s", spared)
	}

	f.refuse = nil
	f.requireOutcomes(imagetest.Must(f.applyWide()), Applied, Applied)
	f.requireFile("a/conf", "two")
}

func TestNodesThatPauseInARevertGiveTheirTimersTurns(t *testing.T) {
	f := newFarm(t, "a=x,srv", "b=y,srv", "c=z,srv")
	release := func(command string) {
		for _, provider := range []string{"x", "y", "z"} {
			f.Module(provider, "install: [{id: conf, type: file, path: /conf, content: "+command+"}]")
		}
		f.server("srv", command, "requires: [x, y, z]")
	}
	release("sleep 1")
	f.apply()
	release("sleep 2")
	var seen []string
	f.refuse = func(node, command string) bool {
		if command == "sleep 1" {
			turnOf := func(node string) int { return journal.RevertTurn(f.Path(node + string(resource.StateFolder))) }
			seen = append(seen, fmt.Sprint(node, " at ", turnOf("a"), turnOf("b"), turnOf("c")))
		}
		return node == "c" && command == "sleep 2"
	}
	result, _ := f.applyWide()
	f.requireOutcomes(result, Reverted, Reverted, Reverted)
	if got := strings.Join(seen, ", "); got != "c at 1 2 0, a at 0 2 0, b at 0 0 0" {
		t.Errorf("it went back: %s", got)
	}
}
