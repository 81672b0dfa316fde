package render

import (
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

func TestLocalNodesShareTheMachinesPorts(t *testing.T) {
	const nodes = "nodes: {b: {local: true, root: b, modules: [pg]}, c: {local: true, root: c, modules: [pg]}, far: {ssh: far, modules: [pg]}}"
	var faults yamldoc.Faults
	first := New(fleetOf(nodes, "", "", state.State{}, &faults), &faults)
	// A newcomer takes nobody's, though it comes first by name.
	second := New(fleetOf(strings.Replace(nodes, "{b:", "{a: {local: true, root: a, modules: [pg]}, b:", 1), "", "", recorded(first), &faults), &faults)
	if err := faults.Err(); err != nil {
		t.Fatal(err)
	}
	port := func(f *Fleet, node spec.Name) uint16 { return f.Ports(node)[0].Port.Number }
	a, b, c, far := port(second, "a"), port(second, "b"), port(second, "c"), port(second, "far")
	if b != 5432 || far != 5432 || c != port(first, "c") || a == b || a == c || b == c {
		t.Errorf("a has %d, b %d, c %d and far %d", a, b, c, far)
	}
}
