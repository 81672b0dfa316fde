// Package secret mints, seals and rotates a project's secrets and certificates. A plaintext
// exists only in memory, and only until it is sealed.
package secret

import (
	"maps"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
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

// wanted returns the secrets that the project's nodes want, each once for a node, by their names.
func (v *Vault) wanted() map[string][]state.Secret {
	wanted := map[string][]state.Secret{}
	seen := map[state.Secret]bool{}
	for _, node := range slices.Sorted(maps.Keys(v.Project.Wants)) {
		for _, secret := range v.Project.Wants[node].Secrets {
			if !seen[secret] && (secret.Kind != state.Credential || v.isLive(secret)) {
				wanted[secret.String()], seen[secret] = append(wanted[secret.String()], secret), true
			}
		}
	}
	return wanted
}

// isLive leaves out the credential of a binding that is being withdrawn.
func (v *Vault) isLive(credential state.Secret) bool {
	for _, placed := range v.Project.Placement.Nodes[credential.Node] {
		for _, b := range placed.Bindings {
			if placed.Instance == credential.Instance && string(b.Provision) == credential.Name && b.Provider == credential.Provider {
				return true
			}
		}
	}
	return false
}

// store gives a secret a new value. uses are all for one name, and those on enrolled nodes get it at once.
func (v *Vault) store(s state.State, uses []state.Secret, value string) (err error) {
	first, escrow := uses[0], state.Escrow{}
	if first.Kind == state.Credential {
		ends := slices.Compact([]string{s.Nodes[first.Node].Keys.Age, s.Nodes[first.Provider.Node].Keys.Age})
		s.Binding(first.Instance, spec.Name(first.Name), first.Provider).Credential, err = seal.ToNodes(value, ends...)
		return err
	}
	if first.Escrow {
		if escrow, err = v.escrow(value); err != nil {
			return err
		}
	}
	if first.IsShared() {
		s.DropShared(first.Key())
		s.Shared[first.Key()] = state.Shared{ID: seal.Mint()[:12], Supplied: first.IsSupplied(), Escrow: escrow}
	} else {
		s.Edit(first.Node, func(node *state.Node) { node.Secrets[first.Key()] = state.Held{Escrow: escrow} })
	}
	for _, use := range uses {
		if s.Nodes[use.Node].Enrolled() && err == nil {
			err = hand(s, use, value)
		}
	}
	return err
}

// hand seals an own secret or a record's key to the node that wants it.
func hand(s state.State, secret state.Secret, value string) error {
	sealed, err := seal.ToNodes(value, s.Nodes[secret.Node].Keys.Age)
	s.Edit(secret.Node, func(node *state.Node) {
		if key := secret.Key(); secret.IsShared() {
			node.Copies[key] = state.Copy{Of: s.Shared[key].ID, Sealed: sealed}
		} else {
			node.Secrets[key] = state.Held{Sealed: sealed, Escrow: node.Secrets[key].Escrow}
		}
	})
	return err
}
