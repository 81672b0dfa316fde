package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
)

// admit refuses the rollout if an image that isn't accepted would reach a node that
// doesn't hold it. One that its nodes already hold stops nothing: a new advisory must
// not stand in the way of a restart or an unrelated change.
func (r *Rollout) admit(ctx context.Context) error {
	users, digestsInUse := r.users(), map[digest.Digest]bool{}
	var doubtful []gate.Result
	var toAsk []*Node
	for _, result := range r.Images {
		digestsInUse[result.Digest] = digestsInUse[result.Digest] || len(users[result.Name]) > 0
		if !result.Accepted() {
			doubtful = append(doubtful, result)
		}
	}
	for _, n := range r.Nodes {
		if n.hello().Identity == "" && slices.ContainsFunc(doubtful, func(d gate.Result) bool { return d.Digest != "" && slices.Contains(users[d.Name], n) }) {
			toAsk = append(toAsk, n)
		}
	}
	connectErr := eachNode(toAsk, func(n *Node) (err error) {
		if len(toAsk) > mostHeld {
			defer n.hangUp()
		}
		if n.client, err = r.fleet.connect(ctx, n.Name, ssh.Options{UnlessFresh: true}); errors.Is(err, ssh.ErrFresh) {
			return nil
		}
		return err
	})
	// An image that nodes use only under another name is decided under that name.
	blocking := slices.DeleteFunc(doubtful, func(d gate.Result) bool {
		return d.Digest != "" && digestsInUse[d.Digest] && !slices.ContainsFunc(users[d.Name], func(n *Node) bool { return !n.holds(d.Digest) })
	})
	err := gate.Refusal(blocking)
	if err == nil {
		return connectErr
	}
	err = fmt.Errorf("%w\nno node was changed", errors.Join(err, connectErr))
	if len(r.Nodes) > 0 && !slices.ContainsFunc(blocking, func(d gate.Result) bool { return len(users[d.Name]) > 0 }) {
		return fault.WithHint(err, "no node uses that; name the nodes to go through the gate with only their images")
	}
	return err
}

// warnOfHeld is loud about each image that only stays because nodes already hold it.
func (r *Rollout) warnOfHeld() {
	users := r.users()
	for _, result := range r.Images {
		if nodes := users[result.Name]; !result.Accepted() && len(nodes) > 0 {
			r.fleet.Progress.Warn(fmt.Sprintf("%s\n  It stays on the nodes that already had it (%d here), and can reach no other.",
				result.Summary(), len(nodes)))
		}
	}
}
