package cli

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAFailedReleaseSaysWhereEachNodeIs(t *testing.T) {
	node := func(name spec.Name, outcome rollout.Outcome) rollout.NodeResult {
		planned := rollout.NodePlan{Name: name, Steps: make([]plan.Step, 2)}
		planned.Previous = resource.Release{ID: "before", Number: 6, Stage: resource.Applied}
		return rollout.NodeResult{NodePlan: planned, Outcome: outcome, Done: 1, HasTimer: true}
	}
	stopped := node("c", rollout.Stopped)
	stopped.Reverted = &resource.Reversion{Failed: []string{"web.conf: disk full"}}
	got := outcomesText(rollout.Result{
		Release: &state.Release{Number: 7, Outcome: state.Stopped},
		Nodes: []rollout.NodeResult{
			node("a", rollout.Applied),
			node("b", rollout.Reverted),
			stopped,
			node("d", rollout.CutOff),
			node("e", rollout.Skipped),
			node("f", rollout.Unchanged),
		},
	})
	const want = `
Release 7 is stopped.
a: applied 2 changes
b: reverted after 1 of 2 changes, and restored to release 6
c: stopped after 1 of 2 changes
  not restored: web.conf: disk full
d: unknown; it had reported 1 of 2 changes when the connection ended
  unless it had confirmed them, it reverts by itself within a minute
e: not started
`
	if got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestAChangeThatFailedIsNotReportedAsNoChange(t *testing.T) {
	for outcome, want := range map[rollout.Outcome]string{
		rollout.Reverted: "a: reverted after change 1 of 1 failed, and ",
		rollout.Stopped:  "a: stopped after change 1 of 1 failed\n",
	} {
		steps := make([]plan.Step, 1)
		node := rollout.NodeResult{NodePlan: rollout.NodePlan{Name: "a", Steps: steps}, Outcome: outcome, FailedAt: &steps[0]}
		if got := outcomesText(rollout.Result{Release: &state.Release{}, Nodes: []rollout.NodeResult{node}}); !strings.Contains(got, want) {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestJSONTellsANodeWithNoStepsFromOneThatWasNeverInspected(t *testing.T) {
	report := planReport(rollout.Plan{Nodes: []rollout.NodePlan{
		{Name: "idle", Steps: []plan.Step{}},
		{Name: "down", Err: errors.New("no route")},
	}})
	got := string(imagetest.Must(json.Marshal(report)))
	const nodes = `"nodes":[{"name":"idle","steps":[]},{"name":"down","steps":null,"error":"no route"}]`
	if !strings.Contains(got, nodes) || strings.Count(got, "null") != 1 {
		t.Errorf("got %s", got)
	}
}

func TestRolloutFlagsAreCheckedBeforeAnyWork(t *testing.T) {
	options, err := (&rolloutFlags{batch: 2, onFailure: "Stop"}).options()
	if err != nil || options != (rollout.Options{Batch: 2, Stop: true}) {
		t.Errorf("got %+v and %v", options, err)
	}
	for _, flags := range []rolloutFlags{{batch: 0, onFailure: "revert"}, {batch: 1, onFailure: "ignore"}} {
		if _, err := flags.options(); err == nil || fault.KindOf(err) != fault.Invalid {
			t.Errorf("%+v: got %v", flags, err)
		}
	}
}

func TestASuggestedCommandQuotesItsFolder(t *testing.T) {
	for folder, want := range map[string]string{".": "outfit", "../shop": "outfit -C ../shop", "my shop": "outfit -C 'my shop'"} {
		if got := (&app{folder: folder}).invocation(); got != want {
			t.Errorf("%s: got %s", folder, got)
		}
	}
}
