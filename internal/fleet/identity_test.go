package fleet

import (
	"errors"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// knownFleet has enrolled web and db, and has forgotten lost. The node old has left the project, and new isn't enrolled.
func knownFleet() *Fleet {
	enrolled := func(name string) state.Node {
		node := state.Node{History: []state.NodeRelease{{Release: name + "-release"}}}
		node.Keys.Age = name + "-key"
		return node
	}
	return &Fleet{Project: &project.Project{
		Spec: &spec.Project{Name: "shop", Nodes: map[spec.Name]spec.Node{"web": {}, "db": {}, "new": {}, "lost": {}}},
		State: state.State{Nodes: map[spec.Name]state.Node{
			"web":  enrolled("web"),
			"db":   enrolled("db"),
			"old":  enrolled("old"),
			"lost": {Forgotten: true, ForgottenKey: "lost-key"},
		}},
	}}
}

// machineOf returns the greeting of a machine that was applied as a node, with some changes.
func machineOf(node string, change func(*protocol.Hello)) protocol.Hello {
	hello := protocol.Hello{Project: "shop", Node: node}
	hello.Release.ID = node + "-release"
	hello.Keys.Age = node + "-key"
	if change != nil {
		change(&hello)
	}
	return hello
}

func TestAMachineIsRefusedUnlessItIsTheNodeThatTheProjectKnows(t *testing.T) {
	f := knownFleet()
	otherProject := func(h *protocol.Hello) { h.Project = "blog" }
	handedOver := func(h *protocol.Hello) {
		h.Project = "blog"
		h.Empty = true
	}
	withSecrets := func(h *protocol.Hello) { h.HoldsSecrets = true }
	newKey := func(h *protocol.Hello) { h.Keys.Age = "another" }
	noKey := func(h *protocol.Hello) { h.Keys.Age = "" }
	laterRelease := func(h *protocol.Hello) { h.Release.ID = "later" }
	for name, c := range map[string]struct {
		as      spec.Name
		machine protocol.Hello
		refusal string
	}{
		"itself":                    {"web", machineOf("web", withSecrets), ""},
		"a fresh machine":           {"new", protocol.Hello{Empty: true}, ""},
		"another project's":         {"web", machineOf("web", otherProject), `resources of the project "blog"`},
		"handed over":               {"new", machineOf("theirs", handedOver), ""},
		"another node's":            {"new", machineOf("db", nil), `resources of the node "db"`},
		"renamed":                   {"new", machineOf("old", nil), ""},
		"renamed, with secrets":     {"new", machineOf("old", withSecrets), `enrolled as the node "old"`},
		"replaced":                  {"web", machineOf("web", newKey), "its key differs"},
		"wiped":                     {"web", machineOf("web", noKey), "it has lost the key"},
		"applied from elsewhere":    {"web", machineOf("web", laterRelease), "this checkout is behind"},
		"missing from the state":    {"new", machineOf("new", withSecrets), "it holds secrets"},
		"forgotten":                 {"lost", machineOf("lost", withSecrets), ""},
		"enrolled since, elsewhere": {"lost", machineOf("lost", newKey), "this checkout is behind"},
	} {
		err := errors.Join(
			f.checkOwner(c.as, c.machine),
			f.CheckKeys(c.as, c.machine),
			f.CheckNewcomer(c.as, c.machine),
			f.CheckRelease(c.as, c.machine),
		)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
	}
}

func TestEveryNodeIsVisitedAndEachFailureNamesItsNode(t *testing.T) {
	err := EachNode([]spec.Name{"a", "b", "c"}, func(name spec.Name) error {
		if name == "b" {
			return nil
		}
		return errors.New("down")
	})
	if err == nil || err.Error() != "node a: down\nnode c: down" {
		t.Errorf("got %v", err)
	}
}
