package state

import (
	"testing"
	"time"

	"github.com/outfit/outfit/internal/project/spec"
)

func TestReleasesThatShareANumberAreToldApart(t *testing.T) {
	first := Release{Number: 1, ID: "first"}
	ours := Release{Number: 2, ID: "ours", At: time.Unix(1, 0)}
	theirs := Release{Number: 2, ID: "theirs", At: time.Unix(2, 0)}
	merged := State{Releases: map[string]Release{"first": first, "ours": ours, "theirs": theirs}, Nodes: map[spec.Name]Node{
		"a": {History: []NodeRelease{{Release: "first", Number: 1}, {Release: "ours", Number: 2}}},
		"b": {History: []NodeRelease{{Release: "first", Number: 1}, {Release: "theirs", Number: 2}}},
	}}
	order := merged.Order()
	for want, release := range map[string]Release{"first first": first, "ours first": ours, "ours theirs": theirs} {
		if got := order.At(merged.Nodes["a"], release).Release + " " + order.At(merged.Nodes["b"], release).Release; got != want {
			t.Errorf("after %s the nodes are at %s, want %s", release.ID, got, want)
		}
	}
}
