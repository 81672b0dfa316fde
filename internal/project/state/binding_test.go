package state

import (
	"fmt"
	"testing"

	"github.com/outfit/outfit/internal/project/spec"
)

func TestABindingIsDroppedOnlyAfterBothEndsAreApplied(t *testing.T) {
	database := spec.Instance{Node: "db", Module: "postgres"}
	s := State{}.Clone()
	s.Edit("db", func(node *Node) { node.Keys.Age = "enrolled" })
	s.Edit("web", func(node *Node) {
		node.Bindings = []Binding{
			{Module: "new", Provider: database, Stage: Joining},
			{Module: "old", Provider: database, Stage: Leaving},
		}
	})
	expect := func(s State, want string) {
		t.Helper()
		got := ""
		for _, b := range s.Nodes["web"].Bindings {
			got += fmt.Sprintf("%s:%s ", b.Module, b.Stage)
		}
		if got != want {
			t.Errorf("the bindings are %q, want %q", got, want)
		}
	}
	expect(s.Withdrawn([]spec.Name{"db"}), "new:joining old:leaving ")
	stopped, matters := s.Stopped([]spec.Name{"web"})
	if !matters {
		t.Error("the provider wouldn't be rendered again")
	}
	expect(s, "new:joining old:leaving ")
	expect(stopped.Withdrawn([]spec.Name{"web"}), "new: old:left ")
	expect(stopped.Withdrawn([]spec.Name{"db"}), "new: ")
}
