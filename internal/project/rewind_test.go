package project

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
)

func TestAReleaseOfTheFirstFormatDoesNotKeepAPortThatWasFixedLater(t *testing.T) {
	web := resource.Socket{Number: 8080, Protocol: resource.TCP}
	moved := resource.Socket{Number: 5432, Protocol: resource.TCP}
	p := &Project{State: state.State{}.Clone()}
	p.State.Setups["fixed"] = state.RenderInputs{Choices: "{node: {ports: {app: {8080: 9090}}}}"}
	history := []state.NodeRelease{{Release: "1", Setup: "free"}, {Release: "2", Setup: "fixed"}}
	p.State.Nodes["a"] = state.Node{Ports: state.Ports{"app": {web: 9090, moved: 20001}}, History: history}
	if diff := cmp.Diff(state.Ports{"app": {moved: 20001}}, p.portsAt("a", history[0])); diff != "" {
		t.Error(diff)
	}
}
