package secret

import (
	"fmt"
	"slices"

	"filippo.io/age"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/seal"
)

// Unescrowed returns those of a node's secrets that were made with escrow: false, and are now to be escrowed.
func (w *Work) Unescrowed(s state.State, node spec.Name) (secrets []state.Secret) {
	for _, secret := range w.wants[node].Secrets {
		if secret.Escrow && s.Sealed(secret) != "" && s.Escrow(secret).Sealed == "" && !slices.Contains(secrets, secret) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

// Resealer has a node seal one of its secrets to another key.
type Resealer func(sealed, key string) (string, error)

// EscrowFromNode escrows a secret that only nodes can open, in a state that Clone returned. The secret
// keeps its value, since data may depend on it.
func (v *Vault) EscrowFromNode(s state.State, secret state.Secret, reseal Resealer) error {
	escrow, err := v.escrowResealed(s.Sealed(secret), reseal)
	if err != nil {
		return fmt.Errorf("escrowing %s: %w", secret, err)
	}
	key := secret.Key()
	if secret.IsShared() {
		shared := s.Shared[key]
		shared.Escrow = escrow
		s.Shared[key] = shared
		return nil
	}
	held := s.Nodes[secret.Node].Secrets[key]
	held.Escrow = escrow
	s.Nodes[secret.Node].Secrets[key] = held
	return nil
}

// escrowResealed goes by way of a key that is used once, since the agent can't seal to an admin's SSH key.
func (v *Vault) escrowResealed(sealed string, reseal Resealer) (state.Escrow, error) {
	once, err := age.GenerateX25519Identity()
	if err != nil {
		return state.Escrow{}, err
	}
	resealed, err := reseal(sealed, once.Recipient().String())
	if err != nil {
		return state.Escrow{}, err
	}
	value, err := seal.Open(resealed, once)
	if err != nil {
		return state.Escrow{}, err
	}
	return v.escrow(value)
}
