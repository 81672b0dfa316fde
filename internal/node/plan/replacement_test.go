package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func TestOnlyReplacingARunningContainerCanInterrupt(t *testing.T) {
	web := func(id, user string, replicas int) resource.Resource {
		ports := []resource.Port{{Machine: 80, Container: 80, Protocol: resource.TCP}}
		r := container(id, resource.ContainerOptions{User: user, Ports: ports}, "conf")
		body, _ := r.Body.(*resource.Container)
		body.Replicas = replicas
		return r
	}
	stops := resource.UpdateDecision{Order: resource.StopFirst, Reason: resource.NoReadyCheck}
	starts := resource.UpdateDecision{Order: resource.StartFirst}
	differs := []string{"it differs"}
	for name, c := range map[string]struct {
		next  resource.Resource
		conf  string
		found Observation
		want  string
	}{
		"stopping first":        {next: web("a", "new", 0), found: Observation{Running: true, Outdated: true, Update: stops}, want: "a no-ready-check true"},
		"starting first":        {next: web("a", "new", 0), found: Observation{Running: true, Outdated: true, Update: starts}, want: "a  false"},
		"replicas in turn":      {next: web("a", "new", 2), found: Observation{Outdated: true, Update: stops}, want: "a no-ready-check false"},
		"a restart":             {next: web("a", "", 0), conf: "new", found: Observation{Running: true, Update: stops}, want: "a no-ready-check true"},
		"a new id":              {next: web("b", "", 0), found: Observation{Update: starts}, want: "b takes-over-port true"},
		"one that is down":      {next: web("a", "new", 0), conf: "new", found: Observation{Differences: differs, Update: stops}},
		"more replicas":         {next: web("a", "", 2), found: Observation{Running: true, Differences: differs, Update: stops}},
		"a repair of the boot":  {next: web("a", "", 0), found: Observation{Running: true, Differences: differs, Update: stops}},
		"nothing to do with it": {next: web("a", "", 0), found: Observation{Running: true, Update: stops}},
	} {
		snapshot := Snapshot{
			Applied:  []Applied{{Resource: file("conf", "/conf", "")}, {Resource: web("a", "", 0)}},
			Observed: map[resource.Key]Observation{c.next.Key(): c.found},
		}
		wanted := []resource.Resource{file("conf", "/conf", c.conf), c.next}
		steps := Make(wanted, snapshot)
		MarkReplacements(steps, wanted, snapshot)
		var got []string
		for _, step := range steps {
			if r := step.Replacement; r != nil {
				got = append(got, fmt.Sprintf("%s %s %t", step.ID, r.Reason, r.Interrupts))
			}
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARestartInTheLastWaveIsMarkedToo(t *testing.T) {
	app := container("app", resource.ContainerOptions{}, "conf")
	decided := resource.UpdateDecision{Order: resource.StopFirst, Reason: resource.NoTCPPort}
	steps := Afterwards([]resource.Resource{file("conf", "/conf", "1"), app}, []resource.Resource{file("conf", "/conf", "2"), app},
		map[resource.Key]Observation{app.Key(): {Update: decided}})
	if len(steps) != 2 || steps[0].Replacement != nil || *steps[1].Replacement != (Replacement{decided, true}) {
		t.Errorf("got %+v", steps)
	}
}
