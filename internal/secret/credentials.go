package secret

import (
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/seal"
)

func bindingOf(s state.State, credential state.Secret) *state.Binding {
	return s.Binding(credential.Instance, spec.Name(credential.Name), credential.Provider)
}

// endsOf returns the keys that a credential is sealed to.
func endsOf(s state.State, credential state.Secret) []string {
	return slices.Compact([]string{s.Nodes[credential.Node].Keys.Age, s.Nodes[credential.Provider.Node].Keys.Age})
}

// accounts has the credentials of each login's consumers.
type accounts map[state.Account][]state.Secret

// accountsIn leaves out the consumers that are leaving, or whose node isn't enrolled.
func (v *Vault) accountsIn(s state.State) accounts {
	found := accounts{}
	for _, node := range slices.Sorted(maps.Keys(s.Nodes)) {
		for _, b := range s.Nodes[node].Bindings {
			consumer := spec.Instance{Node: node, Module: b.Module}
			credential := state.Secret{Kind: state.Credential, Instance: consumer, Name: string(b.Provision), Provider: b.Provider}
			if s.Nodes[node].Enrolled() && v.isLive(credential) {
				found[b.Account()] = append(found[b.Account()], credential)
			}
		}
	}
	return found
}

// sharing returns a credential, and then the others of its login.
func (a accounts) sharing(s state.State, credential state.Secret) []state.Secret {
	others := slices.DeleteFunc(slices.Clone(a[bindingOf(s, credential).Account()]), func(other state.Secret) bool { return other == credential })
	return append([]state.Secret{credential}, others...)
}

// storeCredentials gives the credentials of one login a new password.
func (v *Vault) storeCredentials(s state.State, credentials []state.Secret, value string) error {
	var first state.Password
	for _, credential := range credentials {
		sealed, err := seal.ToNodes(value, endsOf(s, credential)...)
		if err != nil {
			return err
		}
		first = v.setCredential(s, credential, sealed, first)
	}
	return nil
}

// setCredential returns the password that the credential then has. copyOf is empty for a new one.
func (v *Vault) setCredential(s state.State, credential state.Secret, sealed string, copyOf state.Password) state.Password {
	b := bindingOf(s, credential)
	b.Credential = sealed
	b.CopyOf = copyOf
	b.Changed = state.Succeeding(b.Changed, v.Now())
	return b.Password()
}

// Share gives each consumer that joins a login the password that the login has. Only nodes can open that, so the
// provider's seals it again. It changes s, which Do has returned.
func (w *Work) Share(s state.State, reseal func(provider spec.Name, sealed string, keys []string) (string, error)) error {
	if len(w.joining) == 0 {
		return nil
	}
	credentials := s.Credentials()
	for _, credential := range w.joining {
		password := bindingOf(s, credential).CopyOf
		sealed, err := reseal(credential.Provider.Node, credentials[password], endsOf(s, credential))
		if err != nil {
			return err
		}
		w.vault.setCredential(s, credential, sealed, password)
	}
	return nil
}

// surveyCredential notes one that isn't sealed yet. minted has the logins that the work already gives a password.
func (w *Work) surveyCredential(s state.State, credential state.Secret, minted map[state.Account]bool) {
	switch b := bindingOf(s, credential); {
	case b.CopyOf != "":
		w.joining = append(w.joining, credential)
	case !minted[b.Account()]:
		minted[b.Account()] = true
		w.fresh = append(w.fresh, credential)
		w.Minted = append(w.Minted, credential.String())
	}
}
