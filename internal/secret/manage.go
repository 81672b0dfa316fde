package secret

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/seal"
)

// Entry is a secret, without its value.
type Entry struct {
	Name   string     `json:"name"`
	Kind   state.Kind `json:"kind"`
	Status Status     `json:"status"`
	// Holders are the nodes that it is sealed to, and Escrowed adds the admins.
	Holders  []spec.Name `json:"holders"`
	Escrowed bool        `json:"escrowed"`
}

// Status is how far along a secret is.
type Status string

// The statuses.
const (
	Sealed Status = "sealed"
	// Pending is minted or sealed by the next apply.
	Pending Status = "pending"
	// Missing must be set or rotated before some node can have it.
	Missing Status = "missing"
	// Unused is in the state, and nothing wants it.
	Unused Status = "unused"
)

// known returns the wanted secrets, and each record's key even if nothing uses it yet.
func (v *Vault) known() map[string][]state.Secret {
	known := v.wanted()
	for name, record := range v.Project.Spec.Records {
		manager := spec.Instance{Node: record.Manager.Node, Module: record.Manager.Module}
		key := state.Secret{Kind: state.RecordKey, Instance: manager, Name: string(name), Escrow: record.Escrow}
		if !manager.IsRecord() || known[key.String()] == nil {
			known[key.String()] = append(known[key.String()], key)
		}
	}
	return known
}

// List returns the secrets that the project wants or the state has.
func (v *Vault) List() []Entry {
	s := v.Project.State
	entries := map[string]Entry{}
	for name, shared := range s.Shared {
		entries[name] = Entry{name, sharedKind(name, shared), Unused, []spec.Name{}, shared.Escrow.Sealed != ""}
	}
	for node, file := range s.Nodes {
		for key, held := range file.Secrets {
			name := fmt.Sprintf("%s/%s", node, key)
			entries[name] = Entry{name, state.Own, Unused, []spec.Name{node}, held.Escrow.Sealed != ""}
		}
	}
	for name, uses := range v.known() {
		if uses[0].Node != "" {
			entries[name] = describe(s, uses)
		}
	}
	return slices.SortedFunc(maps.Values(entries), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
}

func sharedKind(name string, shared state.Shared) state.Kind {
	switch {
	case !strings.Contains(name, "/"):
		return state.RecordKey
	case shared.Supplied:
		return state.Supplied
	default:
		return state.FleetWide
	}
}

func describe(s state.State, uses []state.Secret) Entry {
	first := uses[0]
	e := Entry{Name: first.String(), Kind: first.Kind, Status: Sealed, Holders: []spec.Name{}}
	e.Escrowed = first.Kind != state.Credential && s.Exists(first) && s.Escrow(first).Sealed != ""
	for _, use := range uses {
		if s.Sealed(use) == "" {
			e.Status = Pending
			continue
		}
		e.Holders = append(e.Holders, use.Node)
		if use.Kind == state.Credential {
			e.Holders = append(e.Holders, use.Provider.Node)
		}
	}
	if first.IsSupplied() && !s.Exists(first) || e.Status == Pending && s.Exists(first) && !e.Escrowed {
		e.Status = Missing
	}
	slices.Sort(e.Holders)
	e.Holders = slices.Compact(e.Holders)
	return e
}

// Suppliable returns an error unless Set would take a value for the name.
func (v *Vault) Suppliable(name string) error {
	known := v.known()
	uses := known[name]
	if len(uses) == 0 || !uses[0].IsSupplied() {
		if len(matching(known, name)) > 0 {
			return fault.WithHint(fault.Invalid.Errorf("the secret %s is minted, not supplied", name),
				"`outfit secret rotate "+name+"` replaces it")
		}
		maps.DeleteFunc(known, func(_ string, uses []state.Secret) bool { return !uses[0].IsSupplied() })
		return fault.Invalid.Errorf("%q is neither a record nor a supplied secret, MODULE/NAME, that a node uses%s",
			name, text.Suggest(name, slices.Collect(maps.Keys(known))))
	}
	for _, use := range uses {
		if !use.Escrow && !v.Project.State.Nodes[use.Node].Enrolled() {
			return fault.WithHint(fault.Invalid.Errorf("the secret %s has escrow: false, so it can only be sealed to nodes, and %s",
				name, whyNotSealable(use)),
				"apply the node once without that module, which enrols it")
		}
	}
	return nil
}

func whyNotSealable(use state.Secret) string {
	if use.Node == "" {
		return "none wants it"
	}
	return fmt.Sprintf("%s isn't enrolled", use.Node)
}

// Set supplies a secret.
func (v *Vault) Set(name, value string) (Entry, error) {
	if err := v.Suppliable(name); err != nil {
		return Entry{}, err
	}
	s := v.Project.State.Clone()
	uses := v.known()[name]
	replaced := s.ToReplace(name)
	if err := v.store(s, uses, value); err != nil {
		return Entry{}, err
	}
	pending := s.Shared[name]
	pending.Replaced = replaced
	s.Shared[name] = pending
	return describe(s, uses), v.Project.WriteState(s)
}

// matching returns the names of the secrets that a user's argument selects: a full name, MODULE/NAME on
// every node, or a provision.
func matching(known map[string][]state.Secret, word string) (names []string) {
	for name, uses := range known {
		if name == word || uses[0].Key() == word || uses[0].Kind == state.Credential && uses[0].Name == word {
			names = append(names, name)
		}
	}
	if known[word] != nil {
		return []string{word}
	}
	return slices.Sorted(slices.Values(names))
}

// Rotate mints secrets anew. Nodes keep the old ones until they are applied.
func (v *Vault) Rotate(word string) ([]Entry, error) {
	s := v.Project.State.Clone()
	known := v.known()
	names := matching(known, word)
	if len(names) == 0 {
		return nil, fault.WithHint(fault.Invalid.Errorf("there is no secret %q%s",
			word, text.Suggest(word, slices.Collect(maps.Keys(known)))),
			"`outfit secret list` names them")
	}
	var rotated []Entry
	accounts := v.accountsIn(s)
	done := map[string]bool{}
	for _, name := range names {
		uses := known[name]
		if uses[0].IsSupplied() {
			return nil, fault.WithHint(fault.Invalid.Errorf("the secret %s is supplied, so Outfit can't mint it", name),
				"`outfit secret set "+name+"` replaces it")
		} else if uses[0].Module == resource.OwnModule {
			return nil, fault.Refused.Errorf("the secret %s can't be rotated: it opens a repository, whose backups a new one couldn't read", name)
		} else if !s.Exists(uses[0]) && !s.IsCopied(name) || done[name] {
			continue
		}
		if uses[0].Kind == state.Credential {
			sharing := accounts.sharing(s, uses[0])
			if err := v.store(s, sharing, seal.Mint()); err != nil {
				return nil, fmt.Errorf("sealing %s: %w", name, err)
			}
			for _, credential := range sharing {
				rotated = append(rotated, describe(s, []state.Secret{credential}))
				done[credential.String()] = true
			}
			continue
		}
		// Without an escrow, only an apply can reach the nodes that aren't enrolled yet.
		unenrolled := slices.ContainsFunc(uses, func(use state.Secret) bool { return !s.Nodes[use.Node].Enrolled() })
		if uses[0].Kind == state.FleetWide && !uses[0].Escrow && unenrolled {
			s.RetireShared(name, v.Now())
		} else if err := v.store(s, uses, seal.Mint()); err != nil {
			return nil, fmt.Errorf("sealing %s: %w", name, err)
		}
		rotated = append(rotated, describe(s, uses))
	}
	if len(rotated) == 0 {
		return nil, fault.WithHint(fault.Invalid.Errorf("%s hasn't been minted yet", text.Some(names)), "the next apply does that")
	}
	return rotated, v.Project.WriteState(s)
}
