package rollout

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

// cargo is the blobs that one node's steps need.
type cargo struct {
	offered []v1.Descriptor
	open    map[digest.Digest]func() (io.ReadCloser, error)
	missing []v1.Descriptor
}

func (c *cargo) offer(blob v1.Descriptor, open func() (io.ReadCloser, error)) {
	if c.open[blob.Digest] == nil {
		c.offered, c.open[blob.Digest] = append(c.offered, v1.Descriptor{Digest: blob.Digest, Size: blob.Size}), open
	}
}

// stage gives every node the blobs that it lacks, and has it get its images ready.
func (r *Rollout) stage(ctx context.Context, nodes []*Node) error {
	return eachNode(nodes, func(n *Node) error {
		err := r.begin(ctx, n)
		if n.rest(); err != nil && !n.touched {
			n.hangUp()
		}
		return err
	})
}

// begin readies a connection for the due steps that are left.
func (r *Rollout) begin(ctx context.Context, n *Node) error {
	if err := r.lock(ctx, n); err != nil {
		return err
	}
	c := &cargo{open: map[digest.Digest]func() (io.ReadCloser, error){}}
	err := r.offer(ctx, n, c)
	if err == nil {
		err = r.send(ctx, n, c)
	}
	if err == nil {
		err = n.client.Prepare(ctx, r.teller(n))
	}
	n.begun, n.begunAt = err == nil, n.ran
	return err
}

func (r *Rollout) offer(ctx context.Context, n *Node, c *cargo) error {
	steps := n.due[n.ran:]
	changing := plan.Changing(n.rendered.Resources, steps)
	manifests := map[digest.Digest]v1.Descriptor{}
	for _, used := range resource.Images(changing) {
		exempt := r.Restores > 0 || r.keeps(n, used)
		admitted, err := r.fleet.Gate.Admitted(used, oci.Linux(n.client.Architecture), exempt)
		if err != nil && exempt && n.holds(used.Digest) {
			continue // the node has its own copy
		} else if err != nil {
			return err
		}
		manifests[used.Digest] = admitted.Descriptor
		for _, blob := range admitted.Blobs() {
			c.offer(blob, func() (io.ReadCloser, error) { return admitted.Open(ctx, blob) })
		}
	}
	for _, id := range resource.Blobs(changing) {
		// One that only the node still has is checked there.
		if content, atHand := n.rendered.Blobs[id]; atHand {
			c.offer(v1.Descriptor{Digest: id, Size: int64(len(content))}, func() (io.ReadCloser, error) {
				return io.NopCloser(bytes.NewReader(content)), nil
			})
		}
	}
	kept, err := encodeCopy(r.next.CopyFor(n.Name))
	if err != nil {
		return err
	}
	c.missing, err = n.client.Begin(ctx, protocol.Begin{
		Release: resource.Release{ID: r.id, Number: r.Release.Number}, Declaration: n.rendered.Declaration, Steps: steps, Copy: kept,
		Manifests: manifests, Blobs: c.offered,
	})
	return err
}

func (r *Rollout) send(ctx context.Context, n *Node, c *cargo) error {
	if len(c.missing) == 0 {
		return nil
	}
	var total int64
	for _, blob := range c.missing {
		if total += blob.Size; c.open[blob.Digest] == nil {
			return fmt.Errorf("the agent asked for %s, which it was not offered", blob.Digest)
		}
	}
	transfer := r.fleet.Progress.Transfer(fmt.Sprintf("%s: sending %d of %s", n.Name, len(c.missing), text.Count(len(c.offered), "blob")), total)
	defer transfer.Done()
	for _, blob := range c.missing {
		content, err := c.open[blob.Digest]()
		if err != nil {
			return err
		}
		err = n.client.Send(ctx, blob, io.TeeReader(content, transfer))
		_ = content.Close() // only read from
		if err != nil {
			return fmt.Errorf("sending %s: %w", blob.Digest, err)
		}
	}
	return nil
}
