package project

import (
	"cmp"
	"errors"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/attestation"
	"github.com/outfit/outfit/internal/project/spec"
)

// ReadFile reads a user's file that isn't one of the project's own. shown is how they wrote its path.
func ReadFile(path, shown string) ([]byte, error) {
	data, err := readDocument(path)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", shown, cmp.Or(errors.Unwrap(err), err))
	}
	return data, nil
}

// ReadAttestation reads an attestation file.
func (p *Project) ReadAttestation(written spec.LocalPath) (attestation.Config, error) {
	data, err := ReadFile(p.Path(written), string(written))
	if err != nil {
		return attestation.Config{}, err
	}
	return attestation.Parse(string(written), data)
}

// Attestation reads a node's attestation file.
func (p *Project) Attestation(node spec.Name) (attestation.Config, error) {
	return p.ReadAttestation(p.Spec.Nodes[node].Attestation)
}

func (p *Project) checkAttestations(faults *yamldoc.Faults) {
	read := map[spec.LocalPath]error{}
	check := func(source *yamldoc.Node, written spec.LocalPath) {
		if _, known := read[written]; written != "" && !known {
			_, read[written] = p.ReadAttestation(written)
		}
		if err := read[written]; err != nil && !faults.Absorb(err) {
			faults.Addf(source.Where("attestation"), "%v", err)
		}
	}
	check(p.Spec.Cluster.Source, p.Spec.Cluster.Attestation)
	for _, node := range p.Spec.Nodes {
		check(node.Source, node.Attestation)
	}
}
