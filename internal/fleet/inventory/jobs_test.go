package inventory

import (
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/node/protocol"
)

func TestStatusNamesAJobThatFailedIsOverdueOrRunsNowhere(t *testing.T) {
	left := func(id string) protocol.Job { return protocol.Job{ID: id, State: protocol.JobStandby, RunsOn: "a/app"} }
	status := FleetStatus{Nodes: []NodeStatus{
		{Name: "a", State: OK, Jobs: []protocol.Job{{ID: "app.x", State: protocol.JobFailed}, {ID: "app.y", State: protocol.JobOverdue}}},
		{Name: "b", State: OK, Jobs: []protocol.Job{left("app.x"), left("app.z")}},
	}}
	want := []string{
		"the job app.x has failed on a",
		"the job app.y is overdue on a",
		"b leaves the job app.z to a/app, which doesn't run it; apply both nodes",
	}
	if got := status.Problems(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
