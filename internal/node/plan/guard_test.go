package plan

import (
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func TestAPortThatBecomesTheMachinesOwnReplacesOnlyAContainerThatDiffers(t *testing.T) {
	before := resource.Resource{ID: "m.web", Body: &resource.Container{}}
	after := resource.Resource{ID: "m.web", Body: &resource.Container{MachinePorts: []resource.Socket{{Number: 80, Protocol: resource.TCP}}}}
	for want, differences := range map[Action][]string{Record: nil, Update: {"it is published elsewhere"}} {
		steps := Make([]resource.Resource{after}, Snapshot{
			Applied:  []Applied{{Resource: before}},
			Observed: map[resource.Key]Observation{after.Key(): {Exists: true, Differences: differences}},
		})
		if len(steps) != 1 || steps[0].Action != want {
			t.Errorf("with %q: got %+v, want %s", differences, steps, want)
		}
	}
}
