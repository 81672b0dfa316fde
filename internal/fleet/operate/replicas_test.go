package operate

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestACommandTakesAReplicaThatRunsAndLogsTakeThemAll(t *testing.T) {
	s := newSite(t, "", strings.Replace(server, "env:", "replicas: 3, env:", 1))
	imagetest.Check(s.Engine.Stop(t.Context(), s.name("app.server")))
	imagetest.Check(s.Engine.Stop(t.Context(), s.name("app.server")+".3"))
	s.output(inside("app", "exit 0"))
	s.output(inCopy("app", "exit 0"))
	var got log
	imagetest.Check(inventory.Logs(t.Context(), s.fleet(), []string{"a"}, protocol.Logs{Target: target("app"), Lines: 9}, got.add))
	if !slices.Equal(got.lines, []string{"a/app.server up one", "a/app.server.2 up one", "a/app.server.3 up one"}) {
		t.Errorf("got %q", got.lines)
	}
}

func TestARestartSwapsWhereItCanAndIsFollowed(t *testing.T) {
	s := newSite(t, "", strings.Replace(server, "env:", "update: start-first, env:", 1))
	f := s.fleet()
	ctx, stop := context.WithCancel(t.Context())
	var got log
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() {
		_ = inventory.Logs(ctx, f, []string{"a"}, protocol.Logs{Target: target("app"), Lines: 9, Follow: true}, got.add) // it is cancelled
	})
	await := func(want ...string) {
		clitest.Await(t, strings.Join(want, ", "), func() bool { return slices.Equal(got.sorted(), want) })
	}
	const own, standIn = "a/app.server up one", "a/app.server.next up one"
	await(own)
	s.Engine.Before = func(verb, name string) error {
		if verb == "stop" && name == s.name("app.server") {
			await(own, standIn)
		}
		return nil
	}
	if restarted := imagetest.Must(s.restart("app")); restarted[0].Interrupted || strings.Contains(s.Log(), "interrupts") {
		t.Errorf("got %+v:\n%s", restarted, s.Log())
	}
	await(own, own, standIn)
}
