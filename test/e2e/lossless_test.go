//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestUpdatesLoseNoRequestUnlessTheyStopFirst(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		a := startLoadedApp(newProject(t), h, loadOptions{})
		a.goThroughEveryChange(1)

		t.Log("the same clients count losses when the old container stops first")
		a.edit("modules/app/module.yaml", "    replicas:", "    update: stop-first\n    replicas:")
		a.ship("stopped").Exits(0).Says("interrupts service", "says `update: stop-first`")
		lost := a.serves("stopped")
		for _, where := range []string{"outside", "node", "container"} {
			for _, protocol := range []string{"http", "tcp"} {
				if sumOf(lost, where+" "+protocol) == 0 {
					t.Errorf("no %s request from %s was lost: %v", protocol, where, lost)
				}
			}
		}
		t.Logf("%s: stopping first lost %d", h.engine, sumOf(lost, ""))
	})
}

func sumOf(counts map[string]int, prefix string) (sum int) {
	for name, count := range counts {
		if strings.HasPrefix(name, prefix) {
			sum += count
		}
	}
	return sum
}
