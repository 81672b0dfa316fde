package rollout

import (
	"context"
	"encoding/json"

	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project/state"
)

func encodeCopy(part state.State) (journal.Copy, error) {
	files, err := part.Encode()
	if err != nil {
		return journal.Copy{}, err
	}
	encoded := journal.Copy{Fingerprint: part.Fingerprint(), Files: map[string]json.RawMessage{}}
	for name, content := range files {
		encoded.Files[name] = content
	}
	return encoded, nil
}

// updateStateCopies brings the nodes' copies of the state up to date, and has them drop what no kept
// release needs. It visits only the nodes that have something to do, and a failure only warns.
func (a *applier) updateStateCopies(ctx context.Context, nodes []*nodeRun) {
	visitAll(nodes, func(n *nodeRun) {
		defer n.disconnect()
		part := a.next.CopyFor(n.name)
		if n.hello().Copy == part.Fingerprint() && !n.hello().Untidy {
			return
		}
		if err := a.updateStateCopy(ctx, n, part); err != nil {
			n.warnf("its copy of the state stays behind until the next apply: %v", err)
		}
	})
}

// tidyAfterFailure has each node drop what a release that failed brought it, unless the node runs that.
func (a *applier) tidyAfterFailure(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	reachable := filter(a.runs, func(n *nodeRun) bool { return n.begun && n.phase.outcome() != CutOff && !isUnanswered(n.err) })
	visitAll(reachable, func(n *nodeRun) {
		defer n.disconnect()
		err := a.reconnect(ctx, n)
		if err == nil {
			err = a.updateStateCopy(ctx, n, a.next.CopyFor(n.name))
		}
		if err != nil {
			n.warnf("what the failed release brought stays there until the next apply: %v", err)
		}
	})
}

// reconnect learns the revision at which a request that failed has left a node.
func (a *applier) reconnect(ctx context.Context, n *nodeRun) error {
	if n.client != nil {
		return nil
	}
	if err := n.connect(ctx, ssh.Options{}); err != nil {
		return err
	}
	n.revision = n.client.Revision
	return a.fleet.CheckRelease(n.name, n.hello())
}

func (a *applier) updateStateCopy(ctx context.Context, n *nodeRun, part state.State) error {
	encoded, err := encodeCopy(part)
	if err != nil {
		return err
	}
	images, blobs := a.next.Needs(n.name)
	keep := protocol.Keep{Copy: encoded, Blobs: blobs}
	for _, image := range images {
		keep.Images = append(keep.Images, image.Digest)
	}
	if err := n.lock(ctx, a.id); err != nil {
		return err
	}
	private, err := n.privateBlobs(ctx, a.next)
	if err != nil {
		return err
	}
	keep.Blobs = append(keep.Blobs, private...)
	if err := n.client.Keep(ctx, keep, n.show); err != nil {
		return err
	}
	a.fleet.Gate.NoteNode(n.name, n.client.Architecture, n.client.Held)
	return nil
}
