package upgrade

import (
	"strings"
	"testing"
	"time"
)

// TestWhatHaltsOrHoldsARollout has what the rollout on a real API server doesn't meet.
func TestWhatHaltsOrHoldsARollout(t *testing.T) {
	now := time.Unix(1e9, 0)
	late := now.Add(-2 * time.Hour)
	for name, c := range map[string]struct {
		change func(w *World, id string)
		// want has the phases of a and b, each with a + if it is cordoned, and the message.
		want string
	}{
		"the start": {func(*World, string) {}, "draining+ checked draining a"},
		"a node that is down": {func(w *World, _ string) {
			w.Nodes[1].Mark = Mark{}
			w.Nodes[1].Ready = false
		},
			"checked  no further node is started until b is Ready"},
		"another control-plane node that is down": {func(w *World, _ string) {
			w.Nodes[1].ControlPlane = true
			w.Nodes[1].Ready = false
		}, "checked checked a waits for b to be Ready"},
		"a control plane that is behind": {func(w *World, _ string) { w.Nodes[0].ControlPlane = false }, "checked checked no kubelet goes ahead of the control plane"},
		"a jump written by hand":         {func(w *World, _ string) { w.ControlPlane = parse("1.32.0") }, "checked checked v1.34.3 is more than one minor ahead"},
		"components that are gone":       {func(w *World, _ string) { w.Unusable = "gone" }, "checked checked gone"},
		"a drain's time-out": {func(w *World, id string) {
			w.Nodes[0].Mark = Mark{Phase: Draining, Since: late, Target: id}
			w.Nodes[0].Cordoned = true
			w.Staying = map[string]string{"a": "p stays"}
		}, "failed+ checked the node a failed: it wasn't drained within 1h0m0s: p stays"},
		"a step's time-out": {func(w *World, id string) { w.Nodes[0].Mark = Mark{Phase: Upgrading, Since: late, Target: id} }, "failed checked the node a failed: its Job didn't end"},
		"a Job that never got its image": {func(w *World, id string) {
			w.Nodes[0].Mark = Mark{Phase: Checking, Since: late, Target: id, Job: "j"}
			w.Jobs = map[string]Job{"j": {Hindrance: "its Job can't pull"}}
		}, "failed checked the node a failed: after 1h0m0s its Job can't pull"},
		"a kubelet that stays old": {func(w *World, id string) {
			w.Nodes[0].Mark = Mark{Phase: Returning, Since: late, Target: id, Kubernetes: "v1.34.3"}
		},
			"failed checked the node a failed: after 1h0m0s its kubelet is still v1.33.4"},
		"a new target during a step": {func(w *World, _ string) {
			w.Nodes[0].Mark = Mark{Phase: Upgrading, Since: now, Job: "j"}
			w.Jobs = map[string]Job{"j": {}}
			w.Target.Retry = "again"
		}, "upgrading checking upgrading a"},
		"a deleted NodeVersion": {func(w *World, id string) {
			w.Nodes[0].Mark = Mark{Phase: Draining, Target: id, Cordoned: true}
			w.Nodes[0].Cordoned = true
			w.Target = Target{}
		}, "returning+  waiting for a"},
		"a control plane that was repaired by hand": {func(w *World, _ string) { w.Nodes[0].Server = parse("1.34.5") }, "checked checked the control plane is at v1.34.5, and kubeadm would take it back"},
		"a kubelet that apt has upgraded": {func(w *World, _ string) {
			w.Nodes[0].Server = parse("1.33.4")
			w.Nodes[0].Kubelet = parse("1.34.3")
		}, "draining+ checked"},
		"an etcd that doesn't come back": {func(w *World, id string) {
			w.Nodes[0].Mark = Mark{Phase: Returning, Since: now, Target: id}
			w.Nodes[0].Ailing = "etcd-a"
		},
			"returning checked waiting for etcd-a"},
		"an image with a newer kubelet": {func(w *World, id string) {
			w.Nodes[0].Mark = Mark{Phase: Returning, Since: now, Target: id, Image: "os"}
			w.Nodes[0].Kubelet = parse("1.35.0")
		}, "failed checked the node a failed: its new image has the kubelet v1.35.0"},
		"nodes that are ahead": {func(w *World, _ string) { w.Target.Kubernetes = parse("1.33.1") }, "  no node is behind; the kubelet on a and b is ahead"},
		"a forced downgrade": {func(w *World, _ string) {
			w.Target.Kubernetes = parse("1.33.1")
			w.Target.ForcedFrom = parse("1.33.4")
		}, "checking checking checking"},
	} {
		w := World{Cluster: aiming(clusterAt("1.33.4", "1.33.4", "1.33.4"), "1.34.3", ""), Now: now, DrainTimeout: time.Hour, StepTimeout: time.Hour}
		for i := range w.Nodes {
			w.Nodes[i].Mark = Mark{Phase: Checked, Target: w.Target.ID()}
		}
		c.change(&w, w.Target.ID())
		moves := Next(w)
		got := ""
		for _, n := range w.Nodes {
			for _, changed := range moves.Changed {
				if changed.Name == n.Name {
					n = changed
				}
			}
			got += string(n.Mark.Phase) + map[bool]string{true: "+"}[n.Cordoned] + " "
		}
		got += moves.Report.Message
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestACordonThatSomeoneLiftedIsNoLongerOutfits(t *testing.T) {
	w := World{Cluster: aiming(clusterAt("1.33.4", "1.33.4"), "1.34.3", "")}
	w.Nodes[0].Mark = Mark{Phase: Failed, Target: w.Target.ID(), Cordoned: true}
	if moves := Next(w); len(moves.Changed) != 1 || moves.Changed[0].Mark.Cordoned {
		t.Errorf("got %+v", moves.Changed)
	}
}
