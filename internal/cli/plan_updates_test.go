package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func TestAPlanSaysWhatInterruptsServiceAndHowToAvoidThat(t *testing.T) {
	noNft := resource.UpdateDecision{Order: resource.StopFirst, Reason: resource.NoNft}
	step := func(id string, replacement *plan.Replacement) plan.Step {
		return plan.Step{Action: plan.Update, ID: id, Type: "container", Subject: "image", Replacement: replacement}
	}
	steps := []plan.Step{
		step("a.stops", &plan.Replacement{UpdateDecision: noNft, Interrupts: true}),
		step("a.starts", &plan.Replacement{UpdateDecision: resource.UpdateDecision{Order: resource.StartFirst}}),
		step("a.replicas", &plan.Replacement{UpdateDecision: noNft}),
		step("a.down", nil),
	}
	p := rollout.Plan{Nodes: []rollout.NodePlan{{Name: "one", Steps: steps}, {Name: "two", Steps: steps}}}
	const want = `two: 4 changes
  ~ update container a.stops: image
      interrupts service: the old container stops first, because it is on a node that lacks nft, which redirects connections
      to start first, install the package nftables there
  ~ update container a.starts: image
      no interruption: the new container starts first
  ~ update container a.replicas: image
      no interruption: its replicas are replaced in turn
  ~ update container a.down: image

This interrupts a.stops.
Plan: 8 changes on 2 nodes.
`
	if got := planText(p); !strings.HasSuffix(got, want) {
		t.Errorf("got:\n%s", got)
	}
	document, err := json.Marshal(planReport(p))
	for _, part := range []string{
		`"update":{"order":"stop-first","interrupts":true,"reason":"no-nft","why":"it is on a node`,
		`"update":{"order":"start-first","interrupts":false}`,
		`"id":"a.down","type":"container","key":"","subject":"image"}`,
	} {
		if !strings.Contains(string(document), part) {
			t.Errorf("%s lacks %s: %v", document, part, err)
		}
	}
}
