package project

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"errors"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/oci/cosign"
	"github.com/outfit/outfit/internal/project/spec"
)

// Signer is an entry of gate.signatures with its keys, of which any one may have signed.
type Signer struct {
	spec.Signature
	Keys []cosign.Key
}

func (p *Project) loadSigners(faults *yamldoc.Faults) {
	for _, required := range p.Spec.Gate.Signatures {
		if required.Key == "" {
			continue
		}
		keys, err := readKeys(p.Path(required.Key))
		if err != nil {
			faults.Addf(required.Source.Where("key"), "%s: %v", required.Key, err)
		}
		p.Signers = append(p.Signers, Signer{required, keys})
	}
}

func readKeys(path string) ([]cosign.Key, error) {
	data, err := readDocument(path)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	if err := yamldoc.CheckEncoding(data); err != nil {
		return nil, err
	}
	var keys []cosign.Key
	for rest := yamldoc.UTF8(data); len(keys) == 0 || bytes.Contains(rest, []byte("-----BEGIN")); {
		one := rest
		if block, after := pem.Decode(rest); block != nil {
			one = pem.EncodeToMemory(block)
			rest = after
		}
		key, err := cosign.ParseKey(one)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}
