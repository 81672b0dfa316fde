package render

import (
	"fmt"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

func TestTheFilterKnowsWhatReliesOnIt(t *testing.T) {
	const workloads = `- {id: inner, type: container, image: i}
- {id: bridged, type: container, image: i, ports: ["80", "8081:81", "127.0.0.1:82:82"]}
- {id: direct, type: container, image: i, network: host}
- {id: app, type: service, name: app}
- {id: engine, type: service, name: docker}
`
	for listens, want := range map[string]string{
		"[{port: 80, from: machine}, {port: 81, from: machine}, {port: 82}]": "{[m.bridged] [] [80 8081]}",
		"[{port: 80, from: [10.0.0.0/8]}]":                                   "{[m.bridged] [] []}",
		"[{port: 80, from: anywhere}, {port: 90, from: machine}]":            "{[m.direct] [app.service] []}",
		"[{port: 80, from: anywhere}, {port: 90, from: mesh}]":               "{[m.direct] [app.service] []}",
		"[{port: 80, from: anywhere}, {port: 22}]":                           "{[] [] []}",
		"[{port: 80, from: anywhere}]\nfiltering: {into: /rules}":            "{[m.bridged] [] []}",
	} {
		resources, err := renderedWhole(workloads + "listens: " + listens)
		if err != nil {
			t.Fatal(err)
		}
		filter, _ := resources[1].Body.(*resource.Filter)
		if got := fmt.Sprint(filter.Guarded); got != want {
			t.Errorf("%s: got %s, want %s", listens, got, want)
		}
		if resource.Fingerprint(filter) != resource.Fingerprint(&resource.Filter{Rules: filter.Rules}) {
			t.Errorf("%s: the filter's fingerprint isn't that of its rules", listens)
		}
	}
}

func renderedWhole(install string) ([]resource.Resource, error) {
	var faults yamldoc.Faults
	project, modules := load(projectFile, moduleStart+install, &faults)
	return renderNode(project, modules, &faults).Resources, faults.Err()
}

func TestANodeWithARootWarnsOfThePortsThatItCannotFilter(t *testing.T) {
	const module = moduleStart + `- {id: c, type: container, image: i, ports: ["80", "81", "127.0.0.1:82:82"]}
listens: [{port: 80, from: machine}, {port: 81, from: anywhere}, {port: 82}, {port: 83}]`
	for root, want := range map[string]string{
		"":   "[]",
		"/n": "[node n has a root, so it has no filter: m's port 80 is open to all who reach this machine, and not only `from: machine`]",
	} {
		var faults yamldoc.Faults
		project, modules := load(projectFile, module, &faults)
		rendered := New(Inputs{
			Project:   project,
			Modules:   modules,
			Placement: wiring.Place(project, map[spec.Name]*spec.Module{"m": modules["m"].Module}, state.State{}, &faults),
			Facts:     map[spec.Name]Facts{"n": {Location: state.Location{Host: "192.0.2.1"}, Root: root}},
			Digests:   map[string]digest.Digest{"m/i": digest.FromString("")},
		}, &faults).Node("n", &faults)
		if got := fmt.Sprint(rendered.Warnings); got != want || faults.Err() != nil {
			t.Errorf("got %s and %v, want %s", got, faults.Err(), want)
		}
	}
}
