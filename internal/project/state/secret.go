package state

import (
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/project/spec"
)

// Kind is where a secret comes from.
type Kind string

// The kinds.
const (
	// Credential is minted for one binding.
	Credential Kind = "credential"
	// Own is minted for one module on one node, and FleetWide for a module on all.
	Own       Kind = "own"
	FleetWide Kind = "shared"
	// Supplied and RecordKey come from `outfit secret set`.
	Supplied  Kind = "supplied"
	RecordKey Kind = "record"
)

// Secret identifies a secret that a module on a node needs.
type Secret struct {
	Kind Kind
	// Instance is the module that wants it. For a credential that is the consumer, whichever end asks.
	spec.Instance
	// Name is the own secret's, the provision or the record.
	Name     string
	Provider spec.Instance
	Escrow   bool
}

// Key returns what the secret is filed under, in its node's Secrets, or in Copies and Shared.
func (s Secret) Key() string {
	if s.Kind == RecordKey {
		return s.Name
	}
	return fmt.Sprintf("%s/%s", s.Module, s.Name)
}

// IsShared reports whether every node that wants the secret gets the same value.
func (s Secret) IsShared() bool { return s.Kind != Credential && s.Kind != Own }

// IsSupplied reports whether a user must give the value.
func (s Secret) IsSupplied() bool { return s.Kind == Supplied || s.Kind == RecordKey }

// String returns the name that users know the secret by.
func (s Secret) String() string {
	if s.IsShared() {
		return s.Key()
	}
	return fmt.Sprintf("%s/%s", s.Node, s.Key())
}

// Sealed returns the secret as its node can open it, or "".
func (s State) Sealed(secret Secret) string {
	if secret.Kind == Credential {
		if b := s.Binding(secret.Instance, spec.Name(secret.Name), secret.Provider); b != nil {
			return b.Credential
		}
		return ""
	}
	node := s.Nodes[secret.Node]
	if secret.Kind == Own {
		return node.Secrets[secret.Key()].Sealed
	}
	if own := node.Copies[secret.Key()]; s.Exists(secret) && own.Of == s.Shared[secret.Key()].ID {
		return own.Sealed
	}
	return ""
}

// Exists reports whether the secret has a value, though perhaps none for its node yet.
func (s State) Exists(secret Secret) bool {
	switch secret.Kind {
	case Credential:
		return s.Sealed(secret) != ""
	case Own:
		_, found := s.Nodes[secret.Node].Secrets[secret.Key()]
		return found
	default:
		shared := s.Shared[secret.Key()]
		return shared.ID != "" && (shared.Supplied || !secret.IsSupplied())
	}
}

// Own returns an own secret as its node's file has it.
func (s State) Own(secret Secret) Held { return s.Nodes[secret.Node].Secrets[secret.Key()] }

// SameValue reports whether one of two own secrets is known to be a copy of the other.
func (h Held) SameValue(other Held) bool {
	return h.Escrow.Sealed != "" && h.Escrow.Sealed == other.Escrow.Sealed
}

// Escrow returns the admins' copy of a secret, which may be empty.
func (s State) Escrow(secret Secret) Escrow {
	if secret.IsShared() {
		return s.Shared[secret.Key()].Escrow
	}
	return s.Nodes[secret.Node].Secrets[secret.Key()].Escrow
}

// DropShared forgets a shared secret, and each node's copy.
func (s State) DropShared(key string) {
	delete(s.Shared, key)
	for _, node := range s.Nodes {
		delete(node.Copies, key)
	}
}

// RetireShared drops a shared secret's value until an apply mints the next. It keeps the time, so that no recovery
// takes a node's copy for the newest value.
func (s State) RetireShared(key string, now time.Time) {
	before := s.Shared[key]
	s.DropShared(key)
	s.Shared[key] = Shared{Changed: Succeeding(before.Changed, now), Origin: before.Origin, FirstName: before.FirstName}
}

// IsCopied reports whether any node has a copy of a shared secret.
func (s State) IsCopied(key string) bool {
	for _, node := range s.Nodes {
		if _, has := node.Copies[key]; has {
			return true
		}
	}
	return false
}
