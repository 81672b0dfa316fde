package operate

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func (s site) restart(named string) ([]protocol.Restarted, error) {
	return Restart(s.t.Context(), s.fleet(), "a", target(named))
}

func TestARestartAppliesNothingAndLeavesNothingDue(t *testing.T) {
	const follower = `{id: notify, type: run, command: "echo ran >> ran", restart_on: [server]}`
	s := newSite(t, adminSecret, server, database, follower)
	before := map[string]bool{}
	for _, id := range []string{"app.server", "app.db"} {
		before[s.state(id).Started.String()] = true
	}
	fingerprint := s.fleet().Project.State.Fingerprint()
	s.edit("WORD: one", "WORD: two")
	got := imagetest.Must(s.restart("app.server"))
	if !slices.Equal(got, []protocol.Restarted{{ID: "app.server", Type: "container", Interrupted: true}}) {
		t.Errorf("got %+v", got)
	}
	if before[s.state("app.server").Started.String()] || !before[s.state("app.db").Started.String()] {
		t.Error("the wrong container was restarted")
	}
	if !strings.Contains(s.Log(), "restarting app.server interrupts it, because it publishes no TCP port") {
		t.Errorf("it didn't say that it interrupts:\n%s", s.Log())
	}
	if got := imagetest.Must(s.restart("app")); len(got) != 2 || before[s.state("app.db").Started.String()] {
		t.Errorf("of the whole module: %+v", got)
	}
	if s.output(inside("app.server", "echo $WORD")) != "one\n" || s.Read("a/ran") != "ran\n" || s.fleet().Project.State.Fingerprint() != fingerprint {
		t.Error("it did more than restart")
	}
	s.edit("WORD: two", "WORD: one")
	if node := imagetest.Must(inventory.Status(t.Context(), s.Open(), nil)).Nodes[0]; node.State != inventory.OK {
		t.Errorf("the status is %+v", node)
	}
}

func TestARestartFailsUnlessTheContainerBecomesReady(t *testing.T) {
	s := newSite(t, "", server)
	s.Engine.Break(s.name("app.server"))
	got, err := s.restart("app")
	fleettest.RequireError(t, err, fault.Failed, "it didn't become ready")
	if len(got) > 0 || !strings.Contains(err.Error(), "broken") {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestARestartTakesTheLockAndACommandDoesNot(t *testing.T) {
	s := newSite(t, "", server)
	ledger := imagetest.Must(journal.Open(s.Path("a/var/lib/outfit"), "release"))
	_, err := s.restart("app")
	fleettest.RequireError(t, err, fault.Failed, journal.ErrHeld.Error())
	s.output(inside("app", "exit 0"))
	s.output(inCopy("app", "exit 0"))
	imagetest.Check(ledger.Close())

	input, typing := io.Pipe()
	wait := s.background(t.Context(), inCopy("app", "cat"), input)
	imagetest.Must(s.restart("app"))
	imagetest.Check(errors.Join(typing.Close(), wait()))
}

func TestARestartDoesNotFinishAReleaseThatFailed(t *testing.T) {
	s := newSite(t, "", server)
	s.edit("WORD: one", "WORD: two")
	s.Engine.Before = func(string, string) error { return errBroken }
	fleettest.RequireError(t, s.apply(rollout.Options{Stop: true}), fault.Failed, "broken")
	s.Engine.Before = nil
	_, err := s.restart("app")
	fleettest.RequireError(t, err, fault.Failed, "release 2 failed, and left app.server unfinished")
}
