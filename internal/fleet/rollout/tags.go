package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/state"
)

// noteTags adds the tags to each step that changes an image, since the node knows only digests.
func (p *planner) noteTags() {
	p.plan.tags = p.fleet.Project.Tags()
	for _, result := range p.plan.Images {
		if result.Tag != "" && result.Digest != "" {
			p.plan.tags[resource.Image{Name: result.Name, Digest: result.Digest}] = result.Tag
		}
	}
	for _, n := range p.nodes {
		had := map[resource.Key]resource.Image{}
		for _, a := range n.applied {
			had[a.Resource.Key()], _ = a.Resource.Image()
		}
		gets := map[resource.Key]resource.Image{}
		for _, r := range p.plan.draft.nodes[n.name].Resources {
			gets[r.Key()], _ = r.Image()
		}
		for _, step := range p.inspected[n.name].Steps {
			from := p.plan.tags[had[step.Key]]
			to := p.plan.tags[gets[step.Key]]
			at := slices.IndexFunc(step.Reasons, func(reason string) bool { return strings.HasPrefix(reason, "image: ") })
			if at >= 0 && from+to != "" {
				step.Reasons[at] += fmt.Sprintf(" (%s -> %s)", cmp.Or(from, "no tag"), cmp.Or(to, "no tag"))
			}
		}
	}
}

// keepTags gives a release and its nodes' files their tags, in a state that Clone returned.
func (a *applier) keepTags(release *state.Release, next state.State) {
	for i, change := range release.Images {
		release.Images[i].FromTag = a.plan.tags[resource.Image{Name: change.Name, Digest: change.From}]
		release.Images[i].ToTag = a.plan.tags[resource.Image{Name: change.Name, Digest: change.To}]
	}
	for _, name := range release.Nodes {
		images, _ := next.Needs(name)
		next.Edit(name, func(node *state.Node) { node.Tags = a.plan.tags.Of(images) })
	}
}
