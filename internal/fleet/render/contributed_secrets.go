package render

import (
	"errors"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const secretFileSuffix = ".secret"

// secretFileName is what a provider is told in a contributed secret's place: MODULE.NAME.secret, or RECORD.secret.
func secretFileName(secret state.Secret) string {
	return strings.ReplaceAll(secret.Key(), "/", ".") + secretFileSuffix
}

// contributedSecret returns the secret that a filled value is the mark of. No error repeats the value, which may be a password.
func (f *filler) contributedSecret(marked string) (state.Secret, error) {
	name, isMark := strings.CutPrefix(marked, markOpen)
	name, rest, _ := strings.Cut(name, markClose)
	if !isMark || rest != "" {
		return state.Secret{}, errors.New("expected ${secret:NAME} alone, since any other value would show in plans and in the state")
	}
	secret, err := f.secret(name)
	if err == nil && !secret.IsShared() {
		err = fmt.Errorf("the secret %s differs from node to node; contribute one of own_secrets that has supplied: true or shared: true", name)
	}
	return secret, err
}

// heldSecret returns the secret that a leaving consumer contributed, if the provider's node still has it.
func (f *Fleet) heldSecret(provider spec.Name, file string) (state.Secret, error) {
	module, name, isOwn := strings.Cut(strings.TrimSuffix(file, secretFileSuffix), ".")
	secret := state.Secret{Kind: state.RecordKey, Instance: spec.Instance{Node: provider, Module: spec.Name(module)}, Name: module}
	if isOwn {
		secret.Name = name
		secret.Kind = state.FleetWide
		if f.State.Shared[secret.Key()].Supplied {
			secret.Kind = state.Supplied
		}
	}
	secret.Escrow = f.State.Escrow(secret).Sealed != ""
	if f.State.Sealed(secret) == "" {
		return secret, errors.New("the node doesn't have that secret")
	}
	return secret, nil
}

// addReceivedSecrets adds a file for each secret that the consumers of a provision contribute.
func (m *installer) addReceivedSecrets(provision spec.Name) {
	folder := m.places.ReceivesSecrets[provision]
	source := m.sourceOf("receives_secrets", string(provision))
	all := "received-secrets-" + string(provision)
	m.omit(all)
	if !m.declaresFolder(folder.Path) {
		m.generate(all, source, &resource.Directory{Path: folder.Path})
	}
	// The consumers that stay say whether a secret is escrowed.
	staying, leaving := splitLeaving(m.listed(provision))
	written := map[string]bool{}
	for _, b := range append(staying, leaving...) {
		for _, secret := range b.secrets {
			name := secretFileName(secret)
			if written[name] {
				continue
			}
			written[name] = true
			file := folder
			file.Path = resource.Path(fmt.Sprintf("%s/%s", folder.Path, name))
			id := m.generate(all+":"+strings.TrimSuffix(name, secretFileSuffix), source, privateFile(file, m.want(secret.Key(), secret)))
			m.aliases[m.Qualify(all)] = append(m.aliases[m.Qualify(all)], id)
		}
	}
}

func splitLeaving(consumers []*binding) (staying, leaving []*binding) {
	for _, b := range consumers {
		if b.leaving {
			leaving = append(leaving, b)
		} else {
			staying = append(staying, b)
		}
	}
	return staying, leaving
}
