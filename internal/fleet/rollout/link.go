package rollout

import (
	"context"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	// mostHeld is how many changing nodes keep their connection, and so their lock, throughout an apply. The
	// others are visited for each wave, and refuse if anything has changed them in between.
	mostHeld = 32
	// confirmPatience allows for an sshd that is restarting.
	confirmPatience = 15 * time.Second
)

// link is Outfit's side of one node, across its connections.
type link struct {
	// client is nil while no connection is open, and said is then what the last one told.
	client *protocol.Client
	said   protocol.Hello
	// revision is the node's as the plan, or the last visit, left it.
	revision digest.Digest
	held     bool
	// These are about the open connection. Confirming and reverting lock one that was never quoted.
	quoted, locked, begun bool
}

func (l *link) hello() protocol.Hello {
	if l.client != nil {
		return l.client.Hello
	}
	return l.said
}

func (l *link) hangUp() {
	if l.client != nil {
		l.said = l.client.Hello
		l.client.Close()
	}
	l.client, l.quoted, l.locked, l.begun = nil, false, false, false
}

// rest ends a visit.
func (l *link) rest() {
	if l.client != nil {
		l.revision = l.client.Revision
	}
	if !l.held {
		l.hangUp()
	}
}

// reach connects, unless the node's connection is open.
func (r *Rollout) reach(ctx context.Context, n *Node) (err error) {
	if n.client == nil {
		n.client, err = r.fleet.Connect(ctx, n.Name, ssh.Options{})
	}
	return err
}

func (r *Rollout) lock(ctx context.Context, n *Node) error {
	if n.quoted && n.locked {
		return nil
	}
	err := r.trust(ctx, n)
	if err == nil && !n.locked {
		err = n.client.Lock(ctx, protocol.Lock{Release: r.id, Revision: n.revision})
	}
	if n.locked = err == nil; err != nil {
		n.hangUp()
	}
	return err
}

// unconfirmedError means that a node took a change, and then no new connection.
type unconfirmedError struct{ error }

func (e unconfirmedError) Unwrap() error { return e.error }

// confirm shows that the node can still be reached, and then has it stop its timer. A node that is held
// between two waves keeps that running. The old connection stays open until the new one is.
func (r *Rollout) confirm(ctx context.Context, n *Node, stage resource.Stage) error {
	waiting := stage == resource.Paused && n.held
	if !r.fleet.Project.Spec.Nodes[n.Name].Local {
		fresh, err := r.reachAnew(ctx, n)
		if err != nil {
			return unconfirmedError{fmt.Errorf("after the change it takes no new connection: %w", err)}
		} else if waiting {
			fresh.Close()
			return nil
		}
		n.hangUp()
		n.client = fresh
	} else if err := r.reach(ctx, n); err != nil || waiting {
		return err
	}
	err := n.client.Confirm(ctx, resource.Release{ID: r.id, Stage: stage})
	if n.begun = false; err == nil {
		n.locked = true
		n.rest()
	}
	return err
}

func (r *Rollout) reachAnew(ctx context.Context, n *Node) (*protocol.Client, error) {
	for began := time.Now(); ; {
		fresh, err := r.fleet.Connect(ctx, n.Name, ssh.Options{Anew: true})
		if err == nil && fresh.Identity != n.hello().Identity {
			fresh.Close()
			return nil, fmt.Errorf("%s now leads to another machine", r.fleet.Project.Spec.Nodes[n.Name].SSH)
		}
		if err == nil || time.Since(began) > confirmPatience || interrupt.Sleep(ctx, time.Second) != nil {
			return fresh, err
		}
	}
}

// trust comes before a connection is given a declaration, which has sealed secrets, or the lock, without which no release arrives.
func (r *Rollout) trust(ctx context.Context, n *Node) error {
	if err := r.reach(ctx, n); err != nil || r.fleet.Project.Spec.Nodes[n.Name].Attestation == "" {
		return err
	}
	n.attested.Name = n.Name
	err := r.fleet.Attest(ctx, n.client, &n.attested)
	n.quoted = err == nil
	return err
}
