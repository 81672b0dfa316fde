//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
)

func TestTwentyUpdatesLoseNoRequest(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		startLoadedApp(newProject(t), h, loadOptions{}).goThroughEveryChange(20)
	})
}

func TestTwentyUpdatesLoseNoRequestThroughTheProxy(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		startLoadedApp(newProject(t), h, loadOptions{proxy: true}).goThroughEveryChange(20)
	})
}

// Each of these updates waits several times for the sibling to read its hosts file again.
func TestUpdatesLoseNoRequestToTheContainersName(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		startLoadedApp(newWatchedProject(t), h, loadOptions{sibling: true}).goThroughEveryChange(5)
	})
}

func TestReplicasShareTheLoadAndLoseNoRequest(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		a := startLoadedApp(newProject(t), h, loadOptions{replicas: 2, proxy: true, sibling: true})
		a.spreadsOver(2)
		a.outfit("status", "--check").Exits(0).Says("container app.web: 2 replicas run").Lacks("unmanaged")
		a.goThroughEveryChange(3)
		a.spreadsOver(2)

		// The rollback left the project's lock ahead of the node.
		a.apply().Exits(0)
		had := 2
		for _, replicas := range []int{3, 1} {
			first := h.run("$engine inspect -f '{{.State.StartedAt}}' outfit_app_web")
			a.edit("modules/app/module.yaml", fmt.Sprint("replicas: ", had), fmt.Sprint("replicas: ", replicas))
			a.apply().Exits(0).Lacks("interrupts service")
			a.lostNothing(fmt.Sprintf("going to %d replicas", replicas), a.version)
			a.spreadsOver(replicas)
			h.expect("$engine inspect -f '{{.State.StartedAt}}' outfit_app_web", first)
			had = replicas
		}
		a.checkClients()
		a.settled()
	})
}

// spreadsOver checks that, from now on, the new connections to the published ports reach that many containers from everywhere.
// A proxy keeps its connections, and a sibling chooses an address itself.
func (a *loadedApp) spreadsOver(replicas int) {
	a.t.Helper()
	const enough = 100
	before := a.awaitVersion(a.version)
	var now tallies
	for name := range before {
		if !strings.HasSuffix(name, " new") || strings.HasSuffix(name, ":80 new") || strings.HasPrefix(name, "sibling ") || isStranger(name) {
			continue
		}
		clitest.Await(a.t, "answers to "+name, func() bool {
			now = a.read()
			return now[name].Answered >= before[name].Answered+enough
		})
		reached := 0
		for server, count := range now[name].Servers {
			if count > before[name].Servers[server] {
				reached++
			}
		}
		if reached != replicas {
			a.t.Errorf("%s reached %d containers, not %d", name, reached, replicas)
		}
	}
}
