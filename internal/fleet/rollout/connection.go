package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const (
	// maxKeptOpen is how many changing nodes keep their connection, and so their lock, throughout an
	// apply. The others are visited for each wave, and refuse if anything has changed them in between.
	maxKeptOpen = 32
	// confirmTimeout allows for an sshd that is restarting.
	confirmTimeout = 15 * time.Second
)

// access is how far the open connection has come. Each level includes those before it.
type access int

const (
	// unlocked is a connection that may only look, or none at all.
	unlocked access = iota
	// locked has the node's lock. Confirming and reverting take that without an attestation.
	locked
	// trusted has passed the node's attestation too, if it has one.
	trusted
	// staged has been given the steps that are due, with their blobs.
	staged
)

// connection is Outfit's side of one node, across its SSH sessions.
type connection struct {
	fleet *fleet.Fleet
	name  spec.Name
	// client is nil while no connection is open, and lastHello is then what the last one said.
	client    *protocol.Client
	lastHello protocol.Hello
	access    access
	// revision is the node's as the plan, or the last visit, left it.
	revision digest.Digest
	// keepOpen keeps the connection between visits.
	keepOpen bool
	attested fleet.Attested
	// opened are the private files that the node has opened, or that have been sealed to it.
	opened state.Opened
}

func newConnection(f *fleet.Fleet, name spec.Name) connection {
	return connection{fleet: f, name: name, attested: fleet.Attested{Name: name}, opened: state.Opened{}}
}

func (l *connection) spec() spec.Node { return l.fleet.Project.Spec.Nodes[l.name] }

func (l *connection) hello() protocol.Hello {
	if l.client != nil {
		return l.client.Hello
	}
	return l.lastHello
}

// holds reports whether the node has a digest's blobs, for its resources or for a rollback.
func (l *connection) holds(id digest.Digest) bool {
	return slices.ContainsFunc(l.hello().Held, func(held resource.Image) bool { return held.Digest == id })
}

// connect does nothing if the connection is open.
func (l *connection) connect(ctx context.Context, options ssh.Options) error {
	if l.client != nil {
		return nil
	}
	var err error
	l.client, err = l.fleet.Connect(ctx, l.name, options)
	return err
}

// connectAndAttest comes before a connection is given a declaration, which has sealed secrets,
// or the lock, without which no release arrives.
func (l *connection) connectAndAttest(ctx context.Context) error {
	if err := l.connect(ctx, ssh.Options{}); err != nil {
		return err
	}
	if l.spec().Attestation == "" {
		return nil
	}
	return l.fleet.Attest(ctx, l.client, &l.attested)
}

// lock makes the connection trusted, or else closes it.
func (l *connection) lock(ctx context.Context, release string) error {
	if l.access >= trusted {
		return nil
	}
	err := l.connectAndAttest(ctx)
	if err == nil && l.access < locked {
		err = l.client.Lock(ctx, protocol.Lock{Release: release, Revision: l.revision})
	}
	if err != nil {
		l.disconnect()
		return err
	}
	l.access = trusted
	return nil
}

func (l *connection) disconnect() {
	if l.client != nil {
		l.lastHello = l.client.Hello
		l.client.Close()
	}
	l.client = nil
	l.access = unlocked
}

func (l *connection) endVisit() {
	if l.client != nil {
		l.revision = l.client.Revision
	}
	if !l.keepOpen {
		l.disconnect()
	}
}

// lockedOutError means that a node took a change, and then no new connection.
type lockedOutError struct{ error }

func (e lockedOutError) Unwrap() error { return e.error }

func isLockedOut(err error) bool {
	_, is := errors.AsType[lockedOutError](err)
	return is
}

func isUnanswered(err error) bool {
	_, is := errors.AsType[protocol.UnansweredError](err)
	return is
}

// confirm shows that the node can still be reached, and then has it stop its timer. A node that
// stays connected between two waves keeps its timer running.
func (l *connection) confirm(ctx context.Context, release resource.Release) error {
	betweenWaves := release.Stage == resource.Paused && l.keepOpen
	if !l.spec().Local {
		// The old connection stays open until the new one is, since it may be the only way in.
		fresh, err := l.logInAgain(ctx)
		if err != nil {
			return lockedOutError{fmt.Errorf("after the change it takes no new connection: %w", err)}
		}
		if betweenWaves {
			fresh.Close()
			return nil
		}
		l.disconnect()
		l.client = fresh
	}
	if err := l.connect(ctx, ssh.Options{}); err != nil {
		return err
	}
	if betweenWaves {
		return nil
	}
	l.access = min(l.access, trusted) // confirming ends the work that was staged
	if err := l.client.Confirm(ctx, release); err != nil {
		return err
	}
	l.access = max(l.access, locked)
	l.endVisit()
	return nil
}

func (l *connection) logInAgain(ctx context.Context) (*protocol.Client, error) {
	began := time.Now()
	for {
		fresh, err := l.fleet.Connect(ctx, l.name, ssh.Options{Anew: true})
		if err == nil && fresh.Identity != l.hello().Identity {
			fresh.Close()
			return nil, fmt.Errorf("%s now leads to another machine", l.spec().SSH)
		}
		if err == nil || time.Since(began) > confirmTimeout {
			return fresh, err
		}
		if interrupt.Sleep(ctx, time.Second) != nil {
			return nil, err
		}
	}
}

// show passes a node's notes and warnings on to the user.
func (l *connection) show(event protocol.Event) {
	if event.Note != "" {
		l.fleet.Progress.Note(fmt.Sprintf("%s: %s", l.name, event.Note))
	}
	if event.Warning != "" {
		l.warnf("%s", event.Warning)
	}
}

func (l *connection) warnf(format string, args ...any) {
	l.fleet.Progress.Warn(fmt.Sprintf("%s: %s", l.name, fmt.Sprintf(format, args...)))
}
