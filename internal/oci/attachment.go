package oci

import (
	"cmp"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// MaxAttachments is the most signatures and other referrers that one image may have.
const MaxAttachments = 1000

// Attachment is a signature or other artifact that is about a manifest.
type Attachment struct {
	Subject digest.Digest `json:"subject"`
	// Tag is cosign's, such as sha256-<hex>.sig. An OCI referrer has none.
	Tag      string        `json:"tag,omitempty"`
	Manifest v1.Descriptor `json:"manifest"`
}

// Is reports whether a and b attach the same manifest in the same way.
func (a Attachment) Is(b Attachment) bool {
	return a.Subject == b.Subject && a.Tag == b.Tag && a.Manifest.Digest == b.Manifest.Digest
}

// ReferrersTag names the index of a manifest's referrers where there is no API for them.
func ReferrersTag(subject digest.Digest) string {
	return subject.Algorithm().String() + "-" + subject.Encoded()[:64]
}

// CosignTags are where cosign keeps a manifest's signatures, attestations and SBOM.
func CosignTags(subject digest.Digest) []string {
	prefix := subject.Algorithm().String() + "-" + subject.Encoded()
	return slices.DeleteFunc([]string{prefix + ".sig", prefix + ".att", prefix + ".sbom"}, func(tag string) bool { return !ValidTag(tag) })
}

// AsReferrer returns the descriptor by which a list of referrers names m.
func (m Manifest) AsReferrer(descriptor v1.Descriptor) v1.Descriptor {
	descriptor.ArtifactType = cmp.Or(m.ArtifactType, m.Config.MediaType)
	descriptor.Annotations = m.Annotations
	return descriptor
}
