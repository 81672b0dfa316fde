package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

// markRunning returns the verdicts, with each blocking finding naming the targets that already run
// it, so that a user can tell whether a refused update would make anything worse. It changes no verdict.
func (r *Rollout) markRunning(ctx context.Context, verdicts []gate.Result) []gate.Result {
	marked := slices.Clone(verdicts)
	for i, verdict := range marked {
		if len(verdict.Blocking()) == 0 {
			continue
		}
		running := r.findingsRunning(ctx, verdict)
		marked[i].Judgement = verdict.WithRunning(func(f policy.Finding) (names []string) {
			for _, n := range r.nodes {
				if slices.ContainsFunc(running[n], f.SameVulnerability) {
					names = append(names, string(n.name))
				}
			}
			return names
		})
	}
	return marked
}

// findingsRunning returns, for each node, the findings of the digests of an image that it runs now.
func (r *Rollout) findingsRunning(ctx context.Context, verdict gate.Result) map[*node][]policy.Finding {
	runners := map[resource.Image][]*node{}
	platforms := gate.NodePlatforms{}
	var older []resource.Image
	for _, n := range r.imageUsers()[verdict.Name] {
		for _, image := range r.imagesRunning(n) {
			switch {
			case image.Digest == verdict.Digest:
				image.Name = verdict.Name // it may have been renamed
			case image.Name == verdict.Name:
				older = append(older, image)
			default:
				continue
			}
			runners[image] = append(runners[image], n)
			platforms.Add(image, n.hello().Architecture)
		}
	}
	reviewed, _ := r.fleet.Gate.Review(ctx, fleet.SortedImages(older), platforms) // each result has its own failure
	running := map[*node][]policy.Finding{}
	for _, result := range append(reviewed, verdict) {
		image := resource.Image{Name: result.Name, Digest: result.Digest}
		if !result.Judged() && ctx.Err() == nil {
			r.fleet.Progress.Warn(fmt.Sprintf("there is no telling which findings the nodes already run in %s: %s", image.Short(), result.Reason))
		}
		for _, n := range runners[image] {
			running[n] = append(running[n], filter(result.Findings, n.isAffectedBy)...)
		}
	}
	return running
}

// imagesRunning leaves out those that the node only holds for a rollback.
func (r *Rollout) imagesRunning(n *node) []resource.Image {
	var resources []resource.Resource
	for _, current := range n.applied {
		if runsNow(current.Resource, n.applied, r.confirmedInputs(n)) {
			resources = append(resources, current.Resource)
		}
	}
	return resource.Images(resources)
}

// isAffectedBy reports whether a finding applies, and is in the node's platform of its image.
func (n *node) isAffectedBy(f policy.Finding) bool {
	var platform oci.Platform
	if err := platform.UnmarshalText([]byte(f.Platform)); err == nil && !platform.IsUnknown() {
		if platform.Architecture != n.hello().Architecture {
			return false
		}
	}
	return f.NotAffected == ""
}
