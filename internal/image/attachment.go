package image

import (
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Attachment is a signature or other artifact that is about a manifest.
type Attachment struct {
	Subject digest.Digest `json:"subject"`
	// Tag is cosign's, such as sha256-<hex>.sig. An OCI referrer has none.
	Tag      string        `json:"tag,omitempty"`
	Manifest v1.Descriptor `json:"manifest"`
}
