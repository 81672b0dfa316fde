package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// admit refuses the rollout if an image that isn't accepted would reach a resource that doesn't
// run it now. One that stays where it is stops nothing: a new advisory must not stand in the way
// of a restart or an unrelated change.
func (r *Rollout) admit(ctx context.Context) error {
	users := r.users()
	digestsInUse := map[digest.Digest]bool{}
	var doubtful []gate.Result
	for _, result := range r.Images {
		if len(users[result.Name]) > 0 {
			digestsInUse[result.Digest] = true
		}
		if !result.Accepted() {
			doubtful = append(doubtful, result)
		}
	}
	connectErr := r.askWhatRuns(ctx, r.only(func(n *Node) bool {
		return n.hello().Identity == "" && slices.ContainsFunc(doubtful, func(d gate.Result) bool {
			return d.Digest != "" && slices.Contains(users[d.Name], n)
		})
	}))
	// An image that nodes use only under another name is decided under that name.
	blocking := slices.DeleteFunc(doubtful, func(d gate.Result) bool {
		image := resource.Image{Name: d.Name, Digest: d.Digest}
		return d.Digest != "" && digestsInUse[d.Digest] && !slices.ContainsFunc(users[d.Name], func(n *Node) bool { return !r.keeps(n, image) })
	})
	err := gate.Refusal(blocking)
	if err == nil {
		return connectErr
	}
	err = fmt.Errorf("%w\nno node was changed", errors.Join(err, connectErr))
	if len(r.Nodes) > 0 && !slices.ContainsFunc(blocking, func(d gate.Result) bool { return len(users[d.Name]) > 0 }) {
		return fault.WithHint(err, "no node uses that; name the nodes to go through the gate with only their images")
	}
	for _, d := range blocking {
		for _, n := range users[d.Name] {
			if n.holds(d.Digest) && !r.keeps(n, resource.Image{Name: d.Name, Digest: d.Digest}) {
				return fault.WithHint(err, fmt.Sprintf("node %s has that digest of %s, but only a resource that runs it now may keep it; "+
					"`outfit rollback` returns to an earlier release whatever the verdict", n.Name, d.Name))
			}
		}
	}
	return err
}

// askWhatRuns learns the nodes' present resources. It leaves a fresh node untouched.
func (r *Rollout) askWhatRuns(ctx context.Context, nodes []*Node) error {
	return eachNode(nodes, func(n *Node) (err error) {
		if len(nodes) > mostHeld {
			defer n.hangUp()
		}
		n.client, err = r.fleet.Connect(ctx, n.Name, ssh.Options{UnlessFresh: true})
		if errors.Is(err, ssh.ErrFresh) {
			return nil
		} else if err != nil {
			return err
		}
		report, err := n.client.Inspect(ctx, resource.Declaration{Version: resource.Version})
		n.applied = report.Applied
		return err
	})
}

// keeps reports whether each resource that is to use an image on a node has its digest there now.
func (r *Rollout) keeps(n *Node, image resource.Image) bool {
	s := r.inputs.State
	confirmed := s.Setups[s.Nodes[n.Name].Confirmed().Setup]
	for _, wanted := range n.rendered.Resources {
		if used, _ := wanted.Image(); used == image && !runsNow(wanted, n.applied, confirmed) {
			return false
		}
	}
	return true
}

// runsNow reports whether a resource has the digest that it wants in the node's current release.
// It isn't enough that the node holds the digest for a rollback, or for another resource.
func runsNow(wanted resource.Resource, applied []plan.Applied, confirmed state.Setup) bool {
	image, _ := wanted.Image()
	sameDigest := func(other resource.Image) bool { return other.Digest == image.Digest }
	for _, current := range applied {
		if current.Resource.Key() != wanted.Key() || current.Resource.Module() != wanted.Module() {
			continue
		}
		if has, _ := current.Resource.Image(); !sameDigest(has) {
			return false
		}
		// A node records a resource before it touches it, so an unfinished one may never have run.
		return !current.Pending || slices.ContainsFunc(confirmed.Instances[spec.Name(wanted.Module())].Images, sameDigest)
	}
	return false
}

// warnOfHeld is loud about each image that only stays because resources run it now.
func (r *Rollout) warnOfHeld() {
	users := r.users()
	for _, result := range r.Images {
		if nodes := users[result.Name]; !result.Accepted() && len(nodes) > 0 {
			r.fleet.Progress.Warn(fmt.Sprintf("%s\n  It stays where it runs now (%s here), and can go nowhere else.",
				result.Summary(), text.Count(len(nodes), "node")))
		}
	}
}

func (r *Rollout) accepts(image resource.Image) bool {
	return slices.ContainsFunc(r.Images, func(result gate.Result) bool { return result.Name == image.Name && result.Accepted() })
}
