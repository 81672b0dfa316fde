// Package secret mints, seals and rotates a project's secrets and certificates. A plaintext
// exists only in memory, and only until it is sealed.
package secret

import (
	"maps"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/admin"
	"github.com/outfit/outfit/internal/secret/seal"
)

// Vault is a project's secrets.
type Vault struct {
	Project  *project.Project
	Keys     *admin.Keyring
	Progress progress.Reporter
	Now      func() time.Time

	admins []string
}

// wanted returns the secrets that the project's nodes need, by name. Each has one entry per node that uses it.
func (v *Vault) wanted() map[string][]state.Secret {
	wanted := map[string][]state.Secret{}
	seen := map[state.Secret]bool{}
	for _, node := range slices.Sorted(maps.Keys(v.Project.Wants)) {
		for _, secret := range v.Project.Wants[node].Secrets {
			if !seen[secret] && (secret.Kind != state.Credential || v.isLive(secret)) {
				wanted[secret.String()] = append(wanted[secret.String()], secret)
				seen[secret] = true
			}
		}
	}
	return wanted
}

// isLive reports whether a credential's binding still exists, and isn't being withdrawn.
func (v *Vault) isLive(credential state.Secret) bool {
	for _, placed := range v.Project.Placement.Nodes[credential.Node] {
		for _, b := range placed.Bindings {
			if placed.Instance == credential.Instance && string(b.Provision) == credential.Name &&
				b.Provider == credential.Provider {
				return true
			}
		}
	}
	return false
}

// store gives a secret a new value, and seals it to each enrolled node that uses it. All of uses have the
// same name, or are the credentials of one login.
func (v *Vault) store(s state.State, uses []state.Secret, value string) (err error) {
	first := uses[0]
	escrow := state.Escrow{}
	if first.Kind == state.Credential {
		return v.storeCredentials(s, uses, value)
	}
	if first.Escrow {
		escrow, err = v.escrow(value)
		if err != nil {
			return err
		}
	}
	if first.IsShared() {
		before := s.Shared[first.Key()]
		s.DropShared(first.Key())
		s.Shared[first.Key()] = state.Shared{
			ID:        seal.Mint()[:12],
			Supplied:  first.IsSupplied(),
			Escrow:    escrow,
			Changed:   state.Succeeding(before.Changed, v.Now()),
			Origin:    before.Origin,
			FirstName: before.FirstName,
		}
	} else {
		changed := state.Succeeding(s.Nodes[first.Node].Secrets[first.Key()].Changed, v.Now())
		s.Edit(first.Node, func(node *state.Node) { node.Secrets[first.Key()] = state.Held{Escrow: escrow, Changed: changed} })
	}
	for _, use := range uses {
		if s.Nodes[use.Node].Enrolled() && err == nil {
			err = sealToNode(s, use, value)
		}
	}
	return err
}

// sealToNode seals any secret but a credential to the node that uses it.
func sealToNode(s state.State, secret state.Secret, value string) error {
	sealed, err := seal.ToNodes(value, s.Nodes[secret.Node].Keys.Age)
	s.Edit(secret.Node, func(node *state.Node) {
		if key := secret.Key(); secret.IsShared() {
			node.Copies[key] = state.Copy{Of: s.Shared[key].ID, Sealed: sealed}
		} else {
			held := node.Secrets[key]
			held.Sealed = sealed
			node.Secrets[key] = held
		}
	})
	return err
}
