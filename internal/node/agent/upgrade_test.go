package agent

import (
	"testing"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// upgradedSite runs a container as Outfit 0.1.0 made it, which fails its image's health check. It returns that as it is declared now.
func upgradedSite(t *testing.T) (site, resource.Resource) {
	s := newSite(t)
	s.manifest = s.layout.WithHealthcheck(s.manifest, `{"Test": ["CMD-SHELL", "test -e /well"], "Interval": 1000000, "Retries": 1}`)
	s.apply(s.container("m.a", "touch /well; "+serves, 1))
	spec := s.engine.Spec(s.nameOf("m.a"))
	spec.Command = enginetest.Shell(serves)
	delete(spec.OwnLabels, machine.MachinePortsLabel)
	imagetest.Check(s.engine.Remove(s.Context(), spec.Name))
	imagetest.Check(s.engine.Create(s.Context(), spec))
	imagetest.Check(s.engine.Start(s.Context(), spec.Name))
	declared := s.container("m.a", "touch /well; "+serves, 1)
	body, _ := declared.Body.(*resource.Container)
	body.MachinePorts = []resource.Socket{body.Ports[0].Outside()}
	return s, declared
}

func TestAnUpgradeHoldsNoRunningContainerToANewDefault(t *testing.T) {
	s, declared := upgradedSite(t)
	s.apply(declared)
	s.requireSettled(declared)
	if s.failing()[declared.Key()] == "" {
		t.Error("it was replaced, or status overlooks its check")
	}
}

func TestAnUpgradeMakesNoChangeOfACrashingContainersRepair(t *testing.T) {
	s, declared := upgradedSite(t)
	wanted := []resource.Resource{declared}
	s.engine.Break(s.nameOf("m.a"))
	n := s.with(wanted...).connect(s.root)
	defer n.close()
	imagetest.Check(n.readRecord())
	snapshot := imagetest.Must(n.observeAll(t.Context(), wanted)).Snapshot
	steps := plan.Make(wanted, snapshot)
	plan.MarkUpkeep(steps, wanted, snapshot)
	if len(steps) != 1 || !steps[0].Upkeep {
		t.Errorf("got %+v", steps)
	}
}
