package cosign

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"
)

const (
	simpleSigningType   = "application/vnd.dev.cosign.simplesigning.v1+json"
	simpleSigningClaim  = "cosign container image signature"
	signatureAnnotation = "dev.cosignproject.cosign/signature"

	// bundleTypes is how the media type of each version of a Sigstore bundle starts.
	bundleTypes        = "application/vnd.dev.sigstore.bundle"
	statementType      = "application/vnd.in-toto+json"
	signaturePredicate = "https://sigstore.dev/cosign/sign/v1"
)

// checkSimpleSigning checks the tag form, whose payload is a layer and whose signature is an
// annotation on it. Cosign also attaches the same manifest as a referrer.
func checkSimpleSigning(payload []byte, encoded string, subject digest.Digest, key Key) outcome {
	var claim struct {
		Critical struct {
			Type  string `json:"type"`
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	signature, err := base64.StdEncoding.DecodeString(encoded)
	switch {
	case err != nil, len(signature) == 0, json.Unmarshal(payload, &claim) != nil:
		return unreadable
	case claim.Critical.Type != simpleSigningClaim:
		return attestation
	case !key.signed(payload, signature):
		return otherKey
	case claim.Critical.Image.Digest != subject:
		return otherImage
	default:
		return fits
	}
}

type statement struct {
	PredicateType string `json:"predicateType"`
	Subject       []struct {
		Digest map[digest.Algorithm]string `json:"digest"`
	} `json:"subject"`
}

func (s statement) isAbout(subject digest.Digest) bool {
	for _, named := range s.Subject {
		for algorithm, encoded := range named.Digest {
			if digest.NewDigestFromEncoded(algorithm, encoded) == subject {
				return true
			}
		}
	}
	return false
}

// checkBundle checks the bundle form. A signature and an attestation differ only in the signed
// statement's predicate type, so the unsigned annotations that repeat it are not consulted.
func checkBundle(content []byte, subject digest.Digest, key Key) outcome {
	var bundle struct {
		Envelope dsse.Envelope `json:"dsseEnvelope"`
	}
	if json.Unmarshal(content, &bundle) != nil {
		return unreadable
	}
	envelope := bundle.Envelope
	payload, err := envelope.DecodeB64Payload()
	message := dsse.PAE(envelope.PayloadType, payload)
	isByKey := func(s dsse.Signature) bool {
		signature, err := base64.StdEncoding.DecodeString(s.Sig)
		return err == nil && key.signed(message, signature)
	}
	var said statement
	switch {
	case err != nil, len(envelope.Signatures) == 0, len(envelope.Signatures) > maxEnvelopeSignatures, json.Unmarshal(payload, &said) != nil:
		return unreadable
	case envelope.PayloadType != statementType, said.PredicateType != signaturePredicate:
		return attestation
	case !slices.ContainsFunc(envelope.Signatures, isByKey):
		return otherKey
	case !said.isAbout(subject):
		return otherImage
	default:
		return fits
	}
}

func isBundle(mediaType string) bool { return strings.HasPrefix(mediaType, bundleTypes) }
