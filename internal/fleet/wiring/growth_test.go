package wiring

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// allocated counts bytes, which unlike time don't depend on the machine's load.
func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func copiesOn(prefix string, count int, module string) map[string]string {
	nodes := map[string]string{"db": "modules: [postgres]"}
	for i := range count {
		nodes[fmt.Sprint(prefix, i)] = "modules: [" + module + "]"
	}
	return nodes
}

func TestMovingOrRenamingEveryCopyCostsInProportionToTheirNumber(t *testing.T) {
	for name, change := range map[string]func(earlier state.State, count int){
		"moved": func(earlier state.State, count int) {
			fleet, _ := placeAfter(t, earlier, "", copiesOn("new", count, "app"))
			if got := len(fleet.Nodes["new0"][0].Doubt.Logins); got != count {
				t.Errorf("it may have %d logins", got)
			}
		},
		"renamed": func(earlier state.State, count int) {
			namings := map[spec.Name][]state.Naming{}
			for node := range copiesOn("old", count, "") {
				namings[spec.Name(node)] = []state.Naming{{Name: "shop", From: "app"}}
			}
			if next, _ := earlier.FollowRenames(namings); next.Nodes["old0"].Bindings[0].Module != "shop" {
				t.Error("the binding hasn't followed")
			}
		},
	} {
		costs := map[int]uint64{}
		for _, count := range []int{100, 1000} {
			first, _ := place(t, "", copiesOn("old", count, "app"))
			earlier := applied(first)
			for node := range earlier.Nodes {
				earlier.Edit(node, func(n *state.Node) { n.Secrets["app/key"] = state.Held{Sealed: "sealed"} })
			}
			costs[count] = allocated(func() { change(earlier, count) })
		}
		t.Logf("%s: the bytes allocated for each count are %v", name, costs)
		if costs[1000] > 15*costs[100] {
			t.Errorf("%s: ten times the copies cost more than 15 times as much", name)
		}
	}
}
