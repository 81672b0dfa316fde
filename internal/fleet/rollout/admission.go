package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// admit refuses the rollout if an image that isn't accepted would reach a resource that doesn't
// run it now. One that stays where it is stops nothing: a new advisory must not stand in the way
// of a restart or an unrelated change.
func (r *Rollout) admit(images []gate.Result, rendered rendering) error {
	users := r.imageUsers()
	digestsInUse := map[digest.Digest]bool{}
	for _, result := range images {
		if len(users[result.Name]) > 0 {
			digestsInUse[result.Digest] = true
		}
	}
	var blocking []gate.Result
	var hint string
	for _, result := range filter(images, func(result gate.Result) bool { return !result.Accepted() }) {
		image := resource.Image{Name: result.Name, Digest: result.Digest}
		gaining := filter(users[image.Name], func(n *node) bool { return !r.keeps(n, rendered.nodes[n.name].Resources, image) })
		// An image that nodes use only under another name is decided under that name.
		if image.Digest != "" && digestsInUse[image.Digest] && len(gaining) == 0 {
			continue
		}
		blocking = append(blocking, result)
		hint = cmp.Or(hint, heldHint(image, gaining))
	}
	if len(blocking) == 0 {
		return nil
	}
	anyUsed := slices.ContainsFunc(blocking, func(result gate.Result) bool { return len(users[result.Name]) > 0 })
	if len(r.nodes) > 0 && !anyUsed {
		hint = "no node uses that; name the nodes to go through the gate with only their images"
	}
	err := fmt.Errorf("%w\nno node was changed", gate.Refusal(blocking))
	if hint == "" {
		return err
	}
	return fault.WithHint(err, hint)
}

// heldHint explains a refusal that surprises, because the image is on the node already.
func heldHint(image resource.Image, gaining []*node) string {
	for _, n := range gaining {
		if n.holds(image.Digest) {
			return fmt.Sprintf("node %s has that digest of %s, but only a resource that runs it now may keep it; "+
				"`outfit rollback` returns to an earlier release whatever the verdict", n.name, image.Name)
		}
	}
	return ""
}

// keeps reports whether each wanted resource that uses an image has its digest on the node now.
func (r *Rollout) keeps(n *node, wanted []resource.Resource, image resource.Image) bool {
	confirmed := r.confirmedInputs(n)
	for _, item := range wanted {
		used, _ := item.Image()
		if used == image && !runsNow(item, n.applied, confirmed) {
			return false
		}
	}
	return true
}

// confirmedInputs returns those of the last release that the node confirmed.
func (r *Rollout) confirmedInputs(n *node) state.RenderInputs {
	s := r.inputs.State
	return s.Setups[s.Nodes[n.name].Confirmed().Setup]
}

// runsNow reports whether a resource has the digest that it wants in the node's current release.
// It isn't enough that the node holds the digest for a rollback, or for another resource.
func runsNow(wanted resource.Resource, applied []plan.Applied, confirmed state.RenderInputs) bool {
	image, _ := wanted.Image()
	sameDigest := func(other resource.Image) bool { return other.Digest == image.Digest }
	for _, current := range applied {
		if current.Resource.Key() != wanted.Key() || current.Resource.Module() != wanted.Module() {
			continue
		}
		has, _ := current.Resource.Image()
		if !sameDigest(has) {
			return false
		}
		// A node records a resource before it touches it, so an unfinished one may never have run.
		return !current.Pending || slices.ContainsFunc(confirmed.Instances[spec.Name(wanted.Module())].Images, sameDigest)
	}
	return false
}

// warnOfKept is loud about each image that only stays because resources run it now.
func (r *Rollout) warnOfKept(images []gate.Result) {
	users := r.imageUsers()
	for _, result := range images {
		count := len(users[result.Name])
		if !result.Accepted() && count > 0 {
			r.fleet.Progress.Warn(fmt.Sprintf("%s\n  It stays where it runs now (%s here), and can go nowhere else.",
				result.Summary(), text.Count(count, "node")))
		}
	}
}
