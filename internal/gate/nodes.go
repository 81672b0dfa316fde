package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

func heldKey(node spec.Name) string { return "held " + string(node) }

func architectureKey(node spec.Name) string { return "architecture " + string(node) }

// NoteNode remembers a node's architecture and the images that it holds, for the commands that don't ask it.
func (g *Gate) NoteNode(node spec.Name, architecture string, held []resource.Image) {
	var images []byte
	if len(held) > 0 && g.Prepare() == nil {
		images, _ = json.Marshal(held) // names and digests always encode
	}
	// A full disk here must not stop a repair there.
	_ = g.Memo.Set(heldKey(node), string(images))
	g.NoteArchitecture(node, architecture)
}

// NoteArchitecture remembers that alone, as of a node that has no agent yet.
func (g *Gate) NoteArchitecture(node spec.Name, architecture string) {
	_ = g.Memo.Set(architectureKey(node), architecture) // without it, every platform is judged
}

func (g *Gate) heldBy(node spec.Name) (held []resource.Image) {
	_ = json.Unmarshal([]byte(g.Memo.Get(heldKey(node))), &held) // a node that was never seen has none
	return held
}

// ArchitectureOf returns a node's, without asking it. It is "" for a node that has never been seen.
func (g *Gate) ArchitectureOf(p *project.Project, node spec.Name) string {
	if p.Spec.Nodes[node].Local {
		return runtime.GOARCH
	}
	return cmp.Or(p.State.Nodes[node].Architecture, g.Memo.Get(architectureKey(node)))
}

// PlatformsOf returns those on which a project's nodes use its images now, as far as that is known without asking them.
func (g *Gate) PlatformsOf(p *project.Project) NodePlatforms {
	platforms := NodePlatforms{}
	for node, uses := range p.Uses {
		for _, name := range uses.Images {
			platforms.Add(resource.Image{Name: name}, g.ArchitectureOf(p, node))
		}
	}
	return platforms
}

// WarnOfSuperseded judges the digests that some nodes were last seen to hold, other than those
// that have just been judged, and warns of each that isn't accepted.
func (g *Gate) WarnOfSuperseded(ctx context.Context, p *project.Project, nodes []spec.Name, judged []Result) error {
	var images []resource.Image
	holders := map[resource.Image][]spec.Name{}
	platforms := NodePlatforms{}
	for _, node := range nodes {
		for _, i := range g.heldBy(node) {
			if holders[i] == nil && !slices.ContainsFunc(judged, func(r Result) bool { return r.Digest == i.Digest }) {
				images = append(images, i)
			}
			holders[i] = append(holders[i], node)
			platforms.Add(i, g.ArchitectureOf(p, node))
		}
	}
	results, err := g.Review(ctx, images, platforms)
	if err != nil {
		return err
	}
	for n, r := range results {
		if !r.Accepted() {
			where := whereHeld(p.State, images[n], holders[images[n]])
			g.Progress.Warn(fmt.Sprintf("%s, which is %s, is now %s: %s", images[n].Short(), where, r.Verdict, r.Reason))
		}
	}
	return nil
}

func whereHeld(s state.State, image resource.Image, holders []spec.Name) string {
	where := string(holders[0])
	if len(holders) > 1 {
		where += fmt.Sprintf(" and %d more", len(holders)-1)
	}
	if slices.ContainsFunc(holders, func(node spec.Name) bool { return mayRun(s, node, image) }) {
		return "still on " + where
	}
	return "kept for a rollback on " + where
}

// mayRun is false if the state shows that a node has an image only in its earlier releases.
func mayRun(s state.State, name spec.Name, image resource.Image) bool {
	node := s.Nodes[name]
	has := func(turn state.NodeRelease) bool { return slices.Contains(s.Setups[turn.Setup].Images(), image) }
	return has(node.Confirmed()) || has(node.Latest()) || !slices.ContainsFunc(node.History, has)
}
