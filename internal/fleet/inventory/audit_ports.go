package inventory

import (
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/report"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// auditPorts wires the nodes as each release that they may have did, since the project may have moved on.
func auditPorts(f *fleet.Fleet, r *report.Fleet) {
	held := f.Project.State.Nodes
	ports := map[spec.Name][]report.Port{}
	add := func(wiring *render.Fleet, node spec.Name, presence report.Presence) {
		for _, use := range wiring.Ports(node) {
			listed := slices.ContainsFunc(ports[node], func(p report.Port) bool {
				return p.Instance == use.Instance && p.Port == use.Port && p.From == use.From && slices.Equal(p.Sources, use.Sources)
			})
			if !listed {
				ports[node] = append(ports[node], report.Port{PortUse: use, Presence: presence})
			}
		}
	}
	for _, turns := range possibleFleets(f.Project.State) {
		wiring, err := wiringAt(f, turns)
		if err != nil {
			r.Gaps = append(r.Gaps, fmt.Sprintf("further ports may be open, as an earlier release can't be wired with today's nodes: %v", err))
			continue
		}
		for node, turn := range turns {
			add(wiring, node, presenceAt(held[node], turn))
		}
	}
	next := f.Project.Wiring(new(yamldoc.Faults)) // loading has reported those
	for _, node := range r.Nodes {
		if node.InProject {
			add(next, node.Name, report.Planned)
		}
		r.Ports = append(r.Ports, ports[node.Name]...)
	}
}

// possibleFleets has each node's oldest possible turn first. There are several only if an apply didn't finish.
func possibleFleets(s state.State) (fleets []map[spec.Name]state.NodeRelease) {
	for step, more := 0, true; more; step++ {
		turns := map[spec.Name]state.NodeRelease{}
		more = false
		for name, node := range s.Nodes {
			if possible := slices.DeleteFunc(node.Possible(), func(turn state.NodeRelease) bool { return turn.Setup == "" }); len(possible) > 0 {
				turns[name] = possible[max(0, len(possible)-1-step)]
				more = more || step < len(possible)-1
			}
		}
		fleets = append(fleets, turns)
	}
	return fleets
}

// wiringAt includes the nodes that have left the project, since those are left as they were.
func wiringAt(f *fleet.Fleet, turns map[spec.Name]state.NodeRelease) (*render.Fleet, error) {
	then, stated := *f.Project, *f.Project.Spec
	stated.Nodes = map[spec.Name]spec.Node{}
	then.Spec = &stated
	for name := range turns {
		// The state doesn't say whether a local one had a root, so it is taken for unfiltered.
		node := spec.Node{
			Source: &yamldoc.Node{Kind: yamldoc.Map, At: yamldoc.Start(state.Folder)},
			Local:  true,
			Root:   spec.LocalPath(spec.CacheFolder + "/departed/" + name),
		}
		if written := then.State.Nodes[name].Written; written != "" {
			node.Local = false
			node.Root = ""
			node.SSH = spec.Destination(written)
		}
		stated.Nodes[name] = node
	}
	maps.Copy(stated.Nodes, f.Project.Spec.Nodes)
	if err := then.Rewind(turns, nil); err != nil {
		return nil, err
	}
	return then.Wiring(new(yamldoc.Faults)), nil // rewinding has reported those
}
