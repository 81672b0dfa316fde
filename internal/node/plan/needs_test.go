package plan

import (
	"fmt"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func TestOnlyArrivingModulesNeedFreeDiskAndARouteAndRootAreChecked(t *testing.T) {
	modules := map[string]resource.Module{
		"old": {Needs: resource.Needs{Resources: resource.Share{Disk: 600}}},
		"new": {Needs: resource.Needs{Resources: resource.Share{Disk: 300, Network: true, Privileged: true}}},
	}
	snapshot := Snapshot{Applied: []Applied{{Resource: resource.Resource{ID: "old.f"}}}, Machine: Machine{Disk: 1000, FreeDisk: 300, DefaultRoute: true, Root: true}}
	if err := Unmet(modules, snapshot); err != nil {
		t.Error(err)
	}
	snapshot.Machine = Machine{Disk: 1000, FreeDisk: 299}
	const want = `module new needs a network, and the node has no default route
module new needs privileges, and Outfit isn't root there
the modules need 300B of free disk (new 300B), and the node has 299B`
	if got := fmt.Sprint(Unmet(modules, snapshot)); got != want {
		t.Errorf("got %s", got)
	}
}
