package rollout

import (
	"context"
	"encoding/json"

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

// updateStateCopies brings the nodes' copies of the state up to date. With tidy, they also drop what no
// kept release needs. It visits only the nodes that have something to do, and a failure only warns.
func (a *applier) updateStateCopies(ctx context.Context, nodes []*nodeRun, tidy bool) {
	visitAll(nodes, func(n *nodeRun) {
		defer n.disconnect()
		part := a.next.CopyFor(n.name)
		needsTidying := tidy && n.hello().Untidy
		if n.hello().Copy == part.Fingerprint() && !needsTidying {
			return
		}
		if err := a.updateStateCopy(ctx, n, part, tidy); err != nil {
			n.warnf("its copy of the state stays behind until the next apply: %v", err)
		}
	})
}

func (a *applier) updateStateCopy(ctx context.Context, n *nodeRun, part state.State, tidy bool) error {
	encoded, err := encodeCopy(part)
	if err != nil {
		return err
	}
	images, blobs := a.next.Needs(n.name)
	keep := protocol.Keep{Copy: encoded, Blobs: blobs, Tidy: tidy}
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
