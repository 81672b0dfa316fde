package secret

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Get opens a secret's escrow with this user's key. It takes a name that List has, or MODULE/NAME if only one node has that.
func (v *Vault) Get(word string) (Entry, string, error) {
	entry, err := v.find(word)
	if err != nil {
		return entry, "", err
	}
	if !entry.Escrowed {
		return entry, "", whyNotEscrowed(entry)
	}
	escrow := v.Project.State.Shared[entry.Name].Escrow
	if entry.Kind == state.Own {
		node, key, _ := strings.Cut(entry.Name, "/")
		escrow = v.Project.State.Nodes[spec.Name(node)].Secrets[key].Escrow
	}
	value, err := v.open(escrow)
	if err != nil {
		return entry, "", fmt.Errorf("the secret %s: %w", entry.Name, err)
	}
	if v.Project.State.Shared[entry.Name].Replaced != nil {
		v.Progress.Note(fmt.Sprintf("no node has been given this value of %s yet", entry.Name))
	}
	return entry, value, nil
}

func (v *Vault) find(word string) (Entry, error) {
	var known, fitting []string
	var found Entry
	for _, entry := range v.List() {
		if entry.Name == word {
			return entry, nil
		}
		known = append(known, entry.Name)
		if _, key, _ := strings.Cut(entry.Name, "/"); key == word && strings.Contains(key, "/") {
			fitting = append(fitting, entry.Name)
			found = entry
		}
	}
	switch len(fitting) {
	case 0:
		return found, fault.WithHint(fault.Invalid.Errorf("there is no secret %q%s", word, text.Suggest(word, known)), "`outfit secret list` names them")
	case 1:
		return found, nil
	default:
		return found, fault.Invalid.Errorf("each node has its own %s; name one: %s", word, text.Either(fitting))
	}
}

func whyNotEscrowed(entry Entry) error {
	const onTheNode = "`outfit exec` can read it in a container that has it"
	isSupplied := slices.Contains([]state.Kind{state.Supplied, state.RecordKey}, entry.Kind)
	switch {
	case len(entry.Holders) == 0 && isSupplied:
		return fault.WithHint(fault.Invalid.Errorf("the secret %s hasn't been supplied", entry.Name), "`outfit secret set "+entry.Name+"` does that")
	case len(entry.Holders) == 0:
		return fault.WithHint(fault.Invalid.Errorf("the secret %s hasn't been minted yet", entry.Name), "the next apply does that")
	case entry.Kind == state.Credential:
		return fault.WithHint(fault.Refused.Errorf("%s is a credential, which is never escrowed: it is sealed only to %s", entry.Name, text.Some(entry.Holders)),
			onTheNode)
	default:
		return fault.WithHint(fault.Refused.Errorf("the secret %s isn't escrowed: it is sealed only to %s", entry.Name, text.Some(entry.Holders)),
			onTheNode+"; with `escrow: true`, the next apply escrows it")
	}
}
