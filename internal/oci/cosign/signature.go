// Package cosign checks cosign's signatures against a public key. It consults no
// transparency log.
package cosign

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/oci"
)

// Anyone who can push may attach something, so the work on each attachment is bounded.
const (
	maxSignatureBytes     = 1 << 20
	maxEnvelopeSignatures = 16
)

// ErrUnsigned means that everything was read, and that no signature fits.
var ErrUnsigned = errors.New("not signed by the required key")

// outcome is what something that looks like a signature turns out to be.
type outcome int

const (
	unreadable outcome = iota
	attestation
	otherKey
	otherImage
	fits
)

// Verify returns nil if one of subject's attachments is a signature of exactly that digest by
// key. Otherwise it returns read's first error, or else an error that wraps ErrUnsigned.
func Verify(read oci.Read, subject digest.Digest, attachments []oci.Attachment, key Key) error {
	s := search{read: read, subject: subject, key: key, found: map[outcome]int{}}
	for _, attachment := range attachments {
		if attachment.Subject != subject {
			continue
		}
		s.examine(attachment.Manifest)
		if s.found[fits] > 0 {
			return nil
		}
	}
	return cmp.Or(s.readError, fmt.Errorf("%w: %s", ErrUnsigned, s.reason()))
}

type search struct {
	read      oci.Read
	subject   digest.Digest
	key       Key
	found     map[outcome]int
	readError error
}

func (s *search) examine(attached v1.Descriptor) {
	data, ok := s.fetch(attached, oci.MaxManifestBytes)
	if !ok {
		return
	}
	manifest, err := oci.ParseManifest(data)
	if err != nil {
		s.found[unreadable]++
		return
	}
	for _, layer := range manifest.Layers {
		s.examineLayer(layer)
		if s.found[fits] > 0 {
			return
		}
	}
}

func (s *search) examineLayer(layer v1.Descriptor) {
	if layer.MediaType != simpleSigningType && !isBundle(layer.MediaType) {
		return
	}
	content, ok := s.fetch(layer, maxSignatureBytes)
	switch {
	case !ok:
	case isBundle(layer.MediaType):
		s.found[checkBundle(content, s.subject, s.key)]++
	default:
		s.found[checkSimpleSigning(content, layer.Annotations[signatureAnnotation], s.subject, s.key)]++
	}
}

// fetch notes a failure and lets the search go on, as a later signature may fit.
func (s *search) fetch(described v1.Descriptor, limit int64) ([]byte, bool) {
	if described.Size > limit {
		s.found[unreadable]++
		return nil, false
	}
	content, err := s.read(described.Digest, limit)
	s.readError = cmp.Or(s.readError, err)
	return content, err == nil
}

func (s *search) reason() string {
	var held []string
	for _, kind := range []struct {
		outcome    outcome
		noun, rest string
	}{
		{otherKey, "signature", "by another key"},
		{otherImage, "signature", "of another digest"},
		{attestation, "attestation", "that `cosign sign` didn't make"},
		{unreadable, "attachment", "too large or malformed to be a signature"},
	} {
		if n := s.found[kind.outcome]; n > 0 {
			held = append(held, text.Count(n, kind.noun)+" "+kind.rest)
		}
	}
	if len(held) == 0 {
		return "it has no signature"
	}
	return "it has only " + strings.Join(held, ", and ")
}
