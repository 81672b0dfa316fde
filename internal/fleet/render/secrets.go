package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// While a text is filled, a mark holds each secret's place. No value can forge one: values
// are UTF-8, which has no 0xff, and templates have no NUL.
const (
	markWord  = "outfit-secret:"
	markOpen  = "\x00\xff" + markWord
	markClose = "\x00"
)

func (f *filler) markSecret(ref placeholder.Ref) (string, error) {
	if !f.takesSecrets {
		return "", fmt.Errorf("%s can only be in a file's content or in the value of an env, or be contributed; anywhere else it would show in plans, state or command lines", ref)
	}
	if _, err := f.secret(ref.Name); err != nil {
		return "", err
	}
	f.marked = true
	return markOpen + ref.Name + markClose, nil
}

// secret returns the own secret, credential or record key that the module knows by a name.
func (f *filler) secret(name string) (state.Secret, error) {
	secret := state.Secret{Kind: state.Own, Instance: f.Instance, Name: name}
	if own, isOwn := f.places.OwnSecrets[spec.ID(name)]; isOwn {
		secret.Escrow = own.Escrow
		if own.Supplied {
			secret.Kind = state.Supplied
		} else if own.Shared {
			secret.Kind = state.FleetWide
		}
		return secret, nil
	}
	if !slices.Contains(f.module.Asks(), spec.Name(name)) {
		known := sortedNames(f.places.OwnSecrets)
		for _, provision := range f.module.Asks() {
			known = append(known, string(provision))
		}
		return secret, fmt.Errorf("%s has neither an own secret nor a requirement named %q%s", f.Module, name, text.Suggest(name, known))
	}
	b, err := f.binding(spec.Name(name))
	switch {
	case err != nil:
		return secret, err
	case b.provider == nil:
		secret.Kind = state.RecordKey
		secret.Name = string(b.Provider.Module)
		secret.Escrow = f.fleet.Project.Records[b.Provider.Module].Escrow
		return secret, nil
	case !b.granted():
		way := "add it to that module's grants, or drop the secret"
		if granted := sortedNames(b.provider.places.Grants); len(granted) > 0 {
			way = "it grants " + text.Some(granted) + ", so require that"
		}
		return secret, fmt.Errorf("node %s: %s wants a credential for %s, and %s grants none for it; %s", f.Node, f.Module, name, b.Provider, way)
	default:
		return b.credential(), nil
	}
}

func (m *installer) manages(b *binding) bool {
	return b.provider == nil && m.fleet.Project.Records[b.Provider.Module].ManagedBy(b.consumer)
}

// awaitsRecordKey reports whether the module manages a record whose key hasn't been supplied.
func (m *installer) awaitsRecordKey(b *binding) bool {
	return m.manages(b) && !m.fleet.State.Exists(state.Secret{Kind: state.RecordKey, Name: string(b.Provider.Module)})
}

// want notes that the node needs a secret, and returns a place for it.
func (m *installer) want(name string, secret state.Secret) resource.Secret {
	m.out.Secrets = append(m.out.Secrets, secret)
	return resource.Secret{Name: name, Sealed: m.fleet.sealed(secret)}
}

func (m *installer) nodeKey(name string, key resource.NodeKey) resource.Secret {
	return resource.Secret{Name: name, Key: key, Public: m.fleet.State.Nodes[m.name].Keys.Fingerprint(key)}
}

func (m *installer) addSecretFile(id string, source *yamldoc.Node, name string, file spec.Private) {
	secret, err := m.secret(name)
	if err != nil && !errors.Is(err, errReported) {
		m.node.faults.Addf(source.At, "%v", err)
	}
	m.generate(id, source, privateFile(file, m.want(name, secret)))
}

func privateFile(at spec.Private, secret resource.Secret) *resource.File {
	return &resource.File{
		Path:      at.Path,
		Content:   secret.Placeholder(),
		Mode:      at.Mode,
		Ownership: at.Ownership,
		Secrets:   []resource.Secret{secret},
	}
}

// placeSecrets turns the marks in a text into places that the node fills.
func (m *installer) placeSecrets(marked string, env resource.EnvName) (string, []resource.Secret) {
	parts := strings.Split(marked, markOpen)
	text := parts[0]
	places := []resource.Secret(nil)
	for _, part := range parts[1:] {
		name, rest, _ := strings.Cut(part, markClose)
		if secret, err := m.secret(name); err == nil { // markSecret has reported any error
			place := m.want(name, secret)
			place.Env = env
			place.At = len(text)
			text += place.Placeholder()
			places = append(places, place)
		}
		text += rest
	}
	return text, places
}

// EnvSecrets is placeSecrets for each value. It changes env.
func (m *installer) EnvSecrets(source *yamldoc.Node, env map[resource.EnvName]string, inContainer bool) (places []resource.Secret) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		var own []resource.Secret
		env[name], own = m.placeSecrets(env[name], name)
		places = append(places, own...)
		if len(own) > 0 && inContainer {
			m.firstExposed = cmp.Or(m.firstExposed, source.Get("env").Where(string(name)))
			for _, place := range own {
				m.exposed = append(m.exposed, place.Name)
			}
		}
	}
	return places
}

// warnOfExposed has one line for a module, since an imported one may have dozens.
func (m *installer) warnOfExposed() {
	const written = "%s: the %s in a container's env, where `docker inspect` shows it and the engine stores it; a file is safer"
	if names := slices.Compact(slices.Sorted(slices.Values(m.exposed))); len(names) == 1 {
		m.out.Warnings = append(m.out.Warnings, fmt.Sprintf(written, m.firstExposed, "secret "+names[0]+" is"))
	} else if len(names) > 1 {
		m.out.Warnings = append(m.out.Warnings, fmt.Sprintf(written, m.firstExposed, "secrets "+text.Some(names)+" are each"))
	}
}
