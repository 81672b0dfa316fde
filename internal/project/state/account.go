package state

import (
	"cmp"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/project/spec"
)

// Account is a login at a provider. The consumers that share one have the same password, each in a credential of its own.
type Account struct {
	Provider  spec.Instance
	Provision spec.Name
	Login     spec.Login
}

// Account returns the one that the binding logs in to.
func (b Binding) Account() Account { return Account{b.Provider, b.Provision, b.Login} }

// Password tells a credential's value from others, and says nothing of that value. It is a hash of the first credential that held it.
type Password string

// Password returns the one in the binding's credential, or "" if there is no credential.
func (b Binding) Password() Password {
	if b.Credential == "" {
		return ""
	}
	return cmp.Or(b.CopyOf, Password(digest.FromString(b.Credential).Encoded()[:16]))
}

// Credentials returns a credential that holds each password. The provider's node can open it.
func (s State) Credentials() map[Password]string {
	credentials := map[Password]string{}
	for _, node := range s.Nodes {
		for _, b := range node.Bindings {
			if b.Credential != "" {
				credentials[b.Password()] = b.Credential
			}
		}
	}
	return credentials
}
