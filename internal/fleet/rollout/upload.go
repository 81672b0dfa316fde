package rollout

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

// payload is the images and large files that one node's steps need.
type payload struct {
	// manifests has the node's platform of each image.
	manifests map[digest.Digest]v1.Descriptor
	blobs     []v1.Descriptor
	open      map[digest.Digest]func() (io.ReadCloser, error)
}

func (s *payload) add(blob v1.Descriptor, open func() (io.ReadCloser, error)) {
	if s.open[blob.Digest] == nil {
		s.blobs = append(s.blobs, v1.Descriptor{Digest: blob.Digest, Size: blob.Size})
		s.open[blob.Digest] = open
	}
}

// stageAll gives every node the blobs that it lacks, and has it get its images ready.
func (a *applier) stageAll(ctx context.Context, nodes []*nodeRun) error {
	return eachNode(nodes, func(n *nodeRun) error {
		err := a.stage(ctx, n)
		n.endVisit()
		if err != nil && !n.phase.touched() {
			n.disconnect()
		}
		return err
	})
}

// stage readies a connection for the due steps that are left.
func (a *applier) stage(ctx context.Context, n *nodeRun) error {
	if err := n.lock(ctx, a.id); err != nil {
		return err
	}
	n.access = trusted // whatever it was given before is replaced
	steps := n.due[n.dueDone:]
	needed, err := a.payloadFor(ctx, n, plan.Changing(n.declared.Resources, steps))
	if err != nil {
		return err
	}
	stateCopy, err := encodeCopy(a.next.CopyFor(n.name))
	if err != nil {
		return err
	}
	n.begun = true
	missing, err := n.client.Begin(ctx, protocol.Begin{
		Release:      resource.Release{ID: a.id, Number: a.release.Number},
		Declaration:  n.declared.Declaration,
		Steps:        steps,
		Rollback:     a.rollback != nil,
		UpgradeData:  a.upgradesOn(n.name),
		FailedBefore: a.failedBefore(n),
		Copy:         stateCopy,
		Manifests:    needed.manifests,
		Blobs:        needed.blobs,
	})
	if err != nil {
		return err
	}
	if err := n.send(ctx, needed, missing); err != nil {
		return err
	}
	if err := n.client.Prepare(ctx, n.show); err != nil {
		return err
	}
	n.access = staged
	n.stagedAt = n.dueDone
	return nil
}

func (a *applier) payloadFor(ctx context.Context, n *nodeRun, changing []resource.Resource) (*payload, error) {
	s := &payload{
		manifests: map[digest.Digest]v1.Descriptor{},
		open:      map[digest.Digest]func() (io.ReadCloser, error){},
	}
	for _, image := range resource.Images(changing) {
		ungated := a.rollback != nil || a.keeps(n.node, changing, image)
		admitted, err := gate.AdmittedFor(slices.Concat(a.images, a.plan.fromStore), image, oci.Linux(n.architecture), ungated)
		if err != nil && ungated && n.holds(image.Digest) {
			continue // the node has its own copy
		}
		if err != nil {
			return nil, err
		}
		s.manifests[image.Digest] = admitted.Descriptor
		for _, blob := range admitted.Blobs() {
			s.add(blob, func() (io.ReadCloser, error) { return admitted.Open(ctx, blob) })
		}
	}
	cache := a.fleet.Project.LargeFiles()
	for _, id := range resource.Blobs(changing) {
		// One that only the node still has is checked there.
		if content, atHand := n.declared.Blobs[id]; atHand {
			s.add(v1.Descriptor{Digest: id, Size: int64(len(content))}, func() (io.ReadCloser, error) {
				return io.NopCloser(bytes.NewReader(content)), nil
			})
		} else if size, stored := cache.Size(id); stored {
			s.add(v1.Descriptor{Digest: id, Size: size}, func() (io.ReadCloser, error) { return cache.Open(id) })
		}
	}
	return s, nil
}

// send gives the node those of a payload's blobs that it has asked for.
func (l *connection) send(ctx context.Context, s *payload, missing []v1.Descriptor) error {
	if len(missing) == 0 {
		return nil
	}
	var total int64
	for _, blob := range missing {
		if s.open[blob.Digest] == nil {
			return fmt.Errorf("the agent asked for %s, which it was not offered", blob.Digest)
		}
		total += blob.Size
	}
	label := fmt.Sprintf("%s: sending %d of %s", l.name, len(missing), text.Count(len(s.blobs), "blob"))
	transfer := l.fleet.Progress.Transfer(label, total)
	defer transfer.Done()
	for _, blob := range missing {
		content, err := s.open[blob.Digest]()
		if err != nil {
			return err
		}
		err = l.client.Send(ctx, blob, io.TeeReader(content, transfer))
		_ = content.Close() // only read from
		if err != nil {
			return fmt.Errorf("sending %s: %w", blob.Digest, err)
		}
	}
	return nil
}
