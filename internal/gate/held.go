package gate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

func heldKey(node spec.Name) string { return "held " + string(node) }

// NoteHeld remembers what a node holds, for the commands that don't ask it.
func (g *Gate) NoteHeld(node spec.Name, held []resource.Image) {
	var noted []byte
	if len(held) > 0 && g.enter() == nil {
		noted, _ = json.Marshal(held) // names and digests always encode
	}
	_ = g.memo.Set(heldKey(node), string(noted)) // a full disk here must not stop a repair there
}

// mayRun is false if the state shows that a node has an image only in its earlier releases.
func (g *Gate) mayRun(node spec.Name, i resource.Image) bool {
	s := g.project.State
	has := func(turn state.Turn) bool { return slices.Contains(s.Setups[turn.Setup].Images(), i) }
	return has(s.Nodes[node].Confirmed()) || has(s.Nodes[node].Latest()) || !slices.ContainsFunc(s.Nodes[node].History, has)
}

// WarnOfSuperseded judges the digests that the nodes were last seen to hold, other than those
// that have just been judged, and warns of each that isn't accepted.
func (g *Gate) WarnOfSuperseded(ctx context.Context, nodes []spec.Name, judged []Result) error {
	var images []resource.Image
	holders := map[resource.Image][]spec.Name{}
	for _, node := range nodes {
		var held []resource.Image
		_ = json.Unmarshal([]byte(g.memo.Get(heldKey(node))), &held) // a node that was never seen has none
		for _, i := range held {
			if holders[i] == nil && !slices.ContainsFunc(judged, func(r Result) bool { return r.Digest == i.Digest }) {
				images = append(images, i)
			}
			holders[i] = append(holders[i], node)
		}
	}
	results, err := g.Review(ctx, images)
	for n, r := range results {
		if on := holders[images[n]]; !r.Accepted() && err == nil {
			where := string(on[0])
			if len(on) > 1 {
				where += fmt.Sprintf(" and %d more", len(on)-1)
			}
			if slices.ContainsFunc(on, func(node spec.Name) bool { return g.mayRun(node, images[n]) }) {
				where = "still on " + where
			} else {
				where = "kept for a rollback on " + where
			}
			g.Progress.Warn(fmt.Sprintf("%s, which is %s, is now %s: %s", images[n].Short(), where, r.Verdict, r.Reason))
		}
	}
	return err
}
