package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project/state"
)

// checkOthers looks at the nodes that aren't being applied, before a project's first release mints what all nodes
// share. One of them may show that the state is lost rather than new.
func (r *Rollout) checkOthers(ctx context.Context) error {
	if len(r.fleet.Project.State.Releases) > 0 || !r.work.MintsShared() {
		return nil
	}
	var others []*Node
	for _, name := range slices.Sorted(maps.Keys(r.fleet.Project.Spec.Nodes)) {
		if !slices.ContainsFunc(r.Nodes, func(n *Node) bool { return n.Name == name }) {
			others = append(others, &Node{Name: name})
		}
	}
	return eachNode(others, func(n *Node) error {
		client, err := r.fleet.Connect(ctx, n.Name, ssh.Options{UnlessFresh: true})
		if err == nil {
			defer client.Close()
			return r.fleet.CheckRelease(n.Name, client.Hello)
		} else if !errors.Is(err, ssh.ErrFresh) {
			r.fleet.Progress.Warn(fmt.Sprintf("%s: there is no telling whether it already holds the secrets that nodes share: %v", n.Name, err))
		}
		return nil
	})
}

// commit enrols the new nodes, mints what is wanted and saves the state with the release, before anything that depends on it is sent.
func (r *Rollout) commit(ctx context.Context) error {
	newcomers := r.only(func(n *Node) bool { return n.enrolling })
	if err := eachNode(newcomers, func(n *Node) error {
		if err := r.lock(ctx, n); err != nil {
			return err
		}
		defer n.rest()
		return n.client.Enrol(ctx, protocol.Enrol{Afresh: r.next.Nodes[n.Name].Forgotten})
	}); err != nil {
		return err
	}
	for _, n := range newcomers {
		r.next.Edit(n.Name, func(node *state.Node) {
			if node.Forgotten {
				node.History = nil
			}
			if node.Forgotten && n.previous.ID != "" { // a revert may take it back there
				node.History = []state.Turn{{Release: n.previous.ID, Number: n.previous.Number}}
			}
			node.Keys, node.Forgotten, node.ForgottenKey = n.hello().Keys, false, ""
		})
	}
	for _, n := range r.Nodes {
		n.attested.EnrolIn(r.next)
		if !r.fleet.Project.Spec.Nodes[n.Name].Local {
			r.next.Edit(n.Name, func(node *state.Node) { node.Architecture = n.hello().Architecture })
		}
	}
	next, err := r.work.Do(r.next)
	if err != nil {
		return err
	}
	release := r.openRelease(next)
	if err := r.save(next); err != nil {
		return err
	}
	if r.Release = release; len(newcomers) == 0 && r.work.Idle() {
		return nil
	}
	_, rendered, err := r.render(next)
	for i, n := range r.Nodes {
		if err == nil {
			err = n.blame(n.adopt(rendered[i]))
		}
	}
	return err
}

func (r *Rollout) save(next state.State) error {
	r.next = next
	return r.fleet.Project.WriteState(next)
}
