package rollout

import (
	"fmt"
	"testing"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

func TestManyMovesNameEachEndWithoutEachPair(t *testing.T) {
	const count = 1000
	data := volume.Volume{Module: "db", Name: "data", Mounts: []volume.Mount{{Resource: "db.server", Target: "/data"}}}
	p := &planner{Rollout: &Rollout{fleet: &fleet.Fleet{Project: &project.Project{Spec: &spec.Project{}}}}}
	p.inputs.Placement.Nodes = map[spec.Name][]*wiring.Placed{}
	for i := range count {
		n := &node{volumes: volume.Assignment{Volumes: []volume.Assigned{{Volume: data}}}}
		n.name = spec.Name(fmt.Sprint("new", i))
		p.nodes = append(p.nodes, n)
		p.inputs.Placement.Nodes[n.name] = []*wiring.Placed{{Instance: spec.Instance{Node: n.name, Module: "db"}}}
		p.departed = append(p.departed, departure{Instance: spec.Instance{Node: spec.Name(fmt.Sprint("old", i)), Module: "db"}, running: true})
	}
	losses := p.movedLosses(t.Context(), p.nodes, nil)
	ends := map[spec.Instance]bool{}
	for _, l := range losses {
		ends[l.owner] = true
		ends[l.starter()] = true
	}
	if len(ends) != 2*count || len(losses) > 2*count {
		t.Errorf("%d losses name %d ends", len(losses), len(ends))
	}
}
