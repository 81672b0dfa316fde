package state

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/project/spec"
)

// Binding connects a consumer's requirement to the provider that meets it.
type Binding struct {
	Module    spec.Name     `json:"module"`
	Provision spec.Name     `json:"provision"`
	Provider  spec.Instance `json:"provider"`
	// Implied means that the provider was installed for it.
	Implied bool       `json:"implied,omitempty"`
	Login   spec.Login `json:"login,omitempty"`
	// Former is the login that the consumer uses until it has been applied with the new one.
	Former spec.Login `json:"former,omitempty"`
	// Values are kept for the provider, which lists a consumer until it has stopped.
	Values json.RawMessage `json:"values,omitempty"`
	// Credential is sealed to both ends.
	Credential string `json:"credential,omitempty"`
	// CopyOf is the password that the credential holds, or is to hold, if another consumer of the login had it first.
	CopyOf Password `json:"copy_of,omitempty"`
	// Changed is when the credential was minted, or dropped.
	Changed time.Time `json:"changed,omitzero"`
	Stage   Stage     `json:"stage,omitempty"`
}

// InUse reports whether the consumer was last applied with it.
func (b Binding) InUse() bool { return b.Stage == "" || b.Stage == Leaving }

// Stage is how far a binding has been made or withdrawn. One that is in use has none.
type Stage string

// The stages.
const (
	// Joining is new, and its consumer's node hasn't finished an apply with it.
	Joining Stage = "joining"
	// Leaving is gone from the project, but its consumer may still run.
	Leaving Stage = "leaving"
	// Left waits only for its provider's node to be applied.
	Left Stage = "left"
)

// Binding returns the one between a consumer and a provider, or nil.
func (s State) Binding(consumer spec.Instance, provision spec.Name, provider spec.Instance) *Binding {
	bindings := s.Nodes[consumer.Node].Bindings
	for i, b := range bindings {
		if b.Module == consumer.Module && b.Provision == provision && b.Provider == provider {
			return &bindings[i]
		}
	}
	return nil
}

// Bound returns the binding that a consumer was last applied with for a provision, or else one that it is joining.
func (s State) Bound(consumer spec.Instance, provision spec.Name) (bound Binding) {
	for _, b := range s.Nodes[consumer.Node].Bindings {
		matches := b.Module == consumer.Module && b.Provision == provision && b.Stage != Left
		if matches && (bound.Module == "" || bound.Stage == Joining) {
			bound = b
		}
	}
	return bound
}

// Stopped returns the state once some nodes have been applied, so that what was leaving
// them has left. It reports whether that may change a declaration.
func (s State) Stopped(applied []spec.Name) (next State, matters bool) {
	next = s.Clone()
	for _, name := range applied {
		next.Edit(name, func(node *Node) {
			guards := len(node.Guards)
			node.Guards = slices.DeleteFunc(node.Guards, func(g Guard) bool { return g.Closing })
			matters = matters || len(node.Guards) < guards
			for i, b := range node.Bindings {
				matters = matters || b.Stage == Leaving || b.Former != ""
				node.Bindings[i].Former = ""
				if b.Stage == Leaving || b.Stage == Left {
					node.Bindings[i].Stage = Left
				} else {
					node.Bindings[i].Stage = ""
				}
			}
		})
	}
	return next, matters
}

// Withdrawn returns the state once some nodes have been applied without the consumers that had left.
func (s State) Withdrawn(applied []spec.Name) State {
	next := s.Clone()
	done := map[spec.Name]bool{}
	for _, name := range applied {
		done[name] = true
	}
	for name := range next.Nodes {
		next.Edit(name, func(node *Node) {
			node.Bindings = slices.DeleteFunc(node.Bindings, func(b Binding) bool {
				return b.Stage == Left && (done[b.Provider.Node] || !s.Nodes[b.Provider.Node].Enrolled())
			})
		})
	}
	return next
}
