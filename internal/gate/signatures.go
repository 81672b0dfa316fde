package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/cosign"
	"github.com/outfit/outfit/internal/project"
)

func (g *Gate) signersOf(j *job) []project.Signer {
	return slices.DeleteFunc(slices.Clone(g.project.Signers), func(s project.Signer) bool { return !policy.Matches(s.Image, j.names()...) })
}

// checkSignatures notes the first entry of gate.signatures that the image doesn't meet.
func (g *Gate) checkSignatures(ctx context.Context, j *job) error {
	j.unsigned = ""
	for _, signer := range g.signersOf(j) {
		var err error
		for _, key := range signer.Keys {
			if err = cosign.Verify(g.readAttached(ctx, j), j.entry.Digest, j.graph.Attachments, key); !errors.Is(err, cosign.ErrUnsigned) {
				break
			}
		}
		if errors.Is(err, cosign.ErrUnsigned) {
			j.unsigned = fmt.Sprintf("gate.signatures requires %s, but %v", signer.Key, err)
			return nil
		} else if err != nil {
			return fmt.Errorf("checking its signatures: %w", err)
		}
	}
	return nil
}

func (g *Gate) readAttached(ctx context.Context, j *job) oci.Read {
	blobs := oci.Graph{Attached: j.graph.Attached}.Blobs()
	return func(id digest.Digest, limit int64) ([]byte, error) {
		if at := slices.IndexFunc(blobs, func(b v1.Descriptor) bool { return b.Digest == id }); at >= 0 {
			return g.small(ctx, j, blobs[at], limit)
		}
		return g.Embedded.Blobs.Read(id, limit)
	}
}
