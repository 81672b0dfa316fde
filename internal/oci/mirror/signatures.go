package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/cosign"
)

// Signer is someone whose signature is required. Any of the keys will do.
type Signer struct {
	// Name is how the configuration names the keys.
	Name string
	Keys []cosign.Key
}

func (c *Copier) signersOf(pinned Pinned) []Signer {
	if c.Signers == nil {
		return nil
	}
	return c.Signers(pinned)
}

// RequiresSignature reports whether anyone must have signed an image.
func (c *Copier) RequiresSignature(pinned Pinned) bool { return len(c.signersOf(pinned)) > 0 }

// MissingSignature says which required signature an image lacks, or is "". It reads none of the image's platforms.
func (c *Copier) MissingSignature(ctx context.Context, image Image) (_ string, err error) {
	image.Graph.Image, err = c.nodes(ctx, image, image.Digest, oci.NoChildren)
	if err != nil {
		return "", err
	}
	image, err = c.attach(ctx, image)
	return image.Unsigned, err
}

// checkSignatures says which signer's signature is the first that is missing, or is "".
func (c *Copier) checkSignatures(ctx context.Context, image Image) (string, error) {
	for _, signer := range c.signersOf(image.Pinned) {
		err := c.verify(ctx, image, signer)
		if errors.Is(err, cosign.ErrUnsigned) {
			return fmt.Sprintf("gate.signatures requires %s, but %v", signer.Name, err), nil
		} else if err != nil {
			return "", fmt.Errorf("checking its signatures: %w", err)
		}
	}
	return "", nil
}

func (c *Copier) verify(ctx context.Context, image Image, signer Signer) error {
	blobs := oci.Graph{Attached: image.Graph.Attached}.Blobs()
	read := func(id digest.Digest, limit int64) ([]byte, error) {
		if at := slices.IndexFunc(blobs, func(b v1.Descriptor) bool { return b.Digest == id }); at >= 0 {
			return c.ReadBlob(ctx, image, blobs[at], limit)
		}
		return c.Local.Blobs.Read(id, limit)
	}
	err := cosign.ErrUnsigned
	for _, key := range signer.Keys {
		err = cosign.Verify(read, image.Digest, image.Graph.Attachments, key)
		if !errors.Is(err, cosign.ErrUnsigned) {
			break
		}
	}
	return err
}
