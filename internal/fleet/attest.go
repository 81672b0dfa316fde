package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/ssh"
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

// quote has a node quote some registers over a new nonce. With no key known, the TPM's own is taken.
func (f *Fleet) quote(ctx context.Context, client *protocol.Client, config attestation.Config, a *Attested) error {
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
		a.key, a.Enrolled = quote.Key, true
	}
	if a.Registers, err = config.Read(quote, a.key, challenge.Nonce); errors.Is(err, attestation.ErrOtherKey) {
		err = fault.WithHint(err, fmt.Sprintf("if the machine or its TPM was replaced, run `outfit node forget %s`", a.Name))
	}
	if err != nil {
		return fault.Refused.Errorf("attestation failed: %w", err)
	}
	return nil
}

// attest holds a node to its attestation file. It warns only the first time.
func (f *Fleet) attest(ctx context.Context, client *protocol.Client, a *Attested) error {
	config, err := f.Project.Attestation(a.Name)
	if err != nil {
		return err
	}
	again := a.Passed
	if a.Passed, err = false, f.quote(ctx, client, config, a); err != nil {
		return err
	}
	var wrong []string
	for _, reading := range a.Registers {
		if !reading.Matches() && !reading.WarnOnly {
			wrong = append(wrong, reading.String())
		} else if !reading.Matches() && !again {
			f.Progress.Warn(fmt.Sprintf("%s: %s", a.Name, reading))
		}
	}
	if a.Passed = len(wrong) == 0; !a.Passed {
		return fault.WithHint(fault.Refused.Errorf("attestation failed: %s", strings.Join(wrong, "; ")),
			fmt.Sprintf("if that change is meant, run `outfit node attest %s --record --force`, and review the file", a.Name))
	}
	return nil
}

// trust comes before a connection is given a declaration, which has sealed secrets, or the lock, without which no release arrives.
func (r *Rollout) trust(ctx context.Context, n *Node) error {
	if err := r.reach(ctx, n); err != nil || r.fleet.Project.Spec.Nodes[n.Name].Attestation == "" {
		return err
	}
	n.attested.Name = n.Name
	err := r.fleet.attest(ctx, n.client, &n.attested)
	n.quoted = err == nil
	return err
}

func (a Attested) enrolIn(s state.State) {
	if a.Enrolled && a.Passed {
		s.Edit(a.Name, func(node *state.Node) { node.AttestationKey = a.key })
	}
}

// Attest checks the named nodes, or all that have an attestation file, and enrols the keys of new ones that pass.
func (f *Fleet) Attest(ctx context.Context, names []string) ([]Attested, error) {
	chosen, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	var nodes []*Node
	for _, name := range chosen {
		if f.Project.Spec.Nodes[name].Attestation != "" {
			nodes = append(nodes, &Node{Name: name})
		} else if len(names) > 0 {
			return nil, fault.WithHint(fault.Invalid.Errorf("the node %s has no attestation", name), fmt.Sprintf("start one with `outfit node attest %s --record`", name))
		}
	}
	if len(nodes) == 0 {
		return nil, fault.WithHint(fault.Invalid.Errorf("no node has an attestation"), "start one with `outfit node attest NODE --record`")
	}
	return f.visitTPMs(ctx, nodes, f.attest)
}

// Record returns a node's present measurements as a configuration, and enrols its key if it has none.
func (f *Fleet) Record(ctx context.Context, name spec.Name) (attestation.Config, []Attested, error) {
	config := attestation.Starting()
	results, err := f.visitTPMs(ctx, []*Node{{Name: name}}, func(ctx context.Context, client *protocol.Client, a *Attested) error {
		err := f.quote(ctx, client, config, a)
		for i, reading := range a.Registers {
			a.Registers[i].Expected, config.Measurements[reading.Register] = reading.Actual, attestation.Measurement{Expected: reading.Actual, WarnOnly: reading.WarnOnly}
		}
		a.Passed = err == nil
		return err
	})
	return config, results, err
}

func (f *Fleet) visitTPMs(ctx context.Context, nodes []*Node, check func(context.Context, *protocol.Client, *Attested) error) (results []Attested, _ error) {
	err := eachNode(nodes, func(n *Node) error {
		n.attested = Attested{Name: n.Name, Registers: []attestation.Reading{}}
		client, err := f.connect(ctx, n.Name, ssh.Options{})
		if err != nil {
			return err
		}
		defer client.Close()
		return check(ctx, client, &n.attested)
	})
	next, enrols := f.Project.State.Clone(), false
	for _, n := range nodes {
		n.attested.Error, n.attested.Enrolled = n.Error, n.attested.Enrolled && n.attested.Passed
		n.attested.enrolIn(next)
		results, enrols = append(results, n.attested), enrols || n.attested.Enrolled
	}
	if enrols {
		err = errors.Join(err, f.Project.WriteState(next))
	}
	return results, err
}
