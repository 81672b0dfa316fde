package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/attestation"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Attested is what a node's TPM has shown.
type Attested struct {
	Name   spec.Name `json:"name"`
	Passed bool      `json:"passed"`
	// Enrolled means that its key was new, and is trusted from now on.
	Enrolled  bool                  `json:"enrolled"`
	Registers []attestation.Reading `json:"registers"`
	Error     string                `json:"error,omitempty"`

	key []byte
}

// Quote has a node quote some registers over a new nonce. With no key known, the TPM's own is taken.
func (f *Fleet) Quote(ctx context.Context, client *protocol.Client, config attestation.Config, a *Attested) error {
	challenge := resource.Challenge{Nonce: make([]byte, 32), Registers: config.Registers()}
	_, _ = rand.Read(challenge.Nonce) // it never fails
	quote, err := client.Quote(ctx, challenge)
	if err != nil {
		return err
	}
	if a.key == nil {
		a.key = f.Project.State.Nodes[a.Name].AttestationKey
	}
	if a.key == nil {
		a.key = quote.Key
		a.Enrolled = true
	}
	a.Registers, err = config.Read(quote, a.key, challenge.Nonce)
	if errors.Is(err, attestation.ErrOtherKey) {
		err = fault.WithHint(err, fmt.Sprintf("if the machine or its TPM was replaced, run `outfit node forget %s`", a.Name))
	}
	if err != nil {
		return fault.Refused.Errorf("attestation failed: %w", err)
	}
	return nil
}

// Attest checks a node's measurements against its attestation file. It warns only the first time.
func (f *Fleet) Attest(ctx context.Context, client *protocol.Client, a *Attested) error {
	config, err := f.Project.Attestation(a.Name)
	if err != nil {
		return err
	}
	alreadyWarned := a.Passed
	a.Passed = false
	if err := f.Quote(ctx, client, config, a); err != nil {
		return err
	}
	var wrong []string
	for _, reading := range a.Registers {
		if !reading.Matches() && !reading.WarnOnly {
			wrong = append(wrong, reading.String())
		} else if !reading.Matches() && !alreadyWarned {
			f.Progress.Warn(fmt.Sprintf("%s: %s", a.Name, reading))
		}
	}
	a.Passed = len(wrong) == 0
	if !a.Passed {
		return fault.WithHint(fault.Refused.Errorf("attestation failed: %s", strings.Join(wrong, "; ")),
			fmt.Sprintf("if that change is meant, run `outfit node attest %s --record --force`, and review the file", a.Name))
	}
	return nil
}

// EnrolIn records a new key that has passed, in a state that Clone returned.
func (a Attested) EnrolIn(s state.State) {
	if a.Enrolled && a.Passed {
		s.Edit(a.Name, func(node *state.Node) { node.AttestationKey = a.key })
	}
}
