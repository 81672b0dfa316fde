package secret

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/ca"
)

// Enrolment is what the state has of a node.
type Enrolment struct {
	Name     spec.Name `json:"name"`
	Enrolled bool      `json:"enrolled"`
	// InProject is false for a node that only the state still has.
	InProject   bool       `json:"in_project"`
	Key         string     `json:"key,omitempty"`
	Address     netip.Addr `json:"address,omitzero"`
	Overlay     netip.Addr `json:"overlay,omitzero"`
	Certificate time.Time  `json:"certificate_ends,omitzero"`
}

// Nodes returns those of the project and of its state.
func Nodes(p *project.Project) []Enrolment {
	nodes := []Enrolment{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(p.Spec.Nodes)), maps.Keys(p.State.Nodes))))) {
		node := p.State.Nodes[name]
		_, inProject := p.Spec.Nodes[name]
		ends := ca.TermOf(node.Certificate, p.State.Authority.Certificate, name, node.Keys.TLS).End
		nodes = append(nodes, Enrolment{name, node.Enrolled(), inProject, node.Keys.Age, node.Address, node.Overlay, ends})
	}
	return nodes
}

// Forgetting is what dropping a node's keys comes to, by the secrets' names.
type Forgetting struct {
	Node spec.Name `json:"node"`
	// Rotated are the credentials that it held, which the next apply mints anew for both ends.
	Rotated []string `json:"rotated"`
	// Lost aren't escrowed, so it can't be given them again.
	Lost []string `json:"lost"`
	// Kept are those that it held and that stay as they are, since data may depend on them.
	Kept []string `json:"kept"`

	next state.State
}

// Forget works out the state without a node's keys. One that has left the project goes altogether.
func Forget(p *project.Project, name spec.Name) (*Forgetting, error) {
	_, inProject := p.Spec.Nodes[name]
	f := &Forgetting{Node: name, Rotated: []string{}, Lost: []string{}, Kept: []string{}, next: p.State.Clone()}
	for consumer, node := range f.next.Nodes {
		for i, b := range node.Bindings {
			if b.Credential != "" && (consumer == name || b.Provider.Node == name) {
				node.Bindings[i].Credential, f.Rotated = "", append(f.Rotated, fmt.Sprintf("%s/%s/%s", consumer, b.Module, b.Provision))
			}
		}
	}
	if _, inState := p.State.Nodes[name]; !inProject && !inState && len(f.Rotated) == 0 {
		var known []string
		for _, node := range Nodes(p) {
			known = append(known, string(node.Name))
		}
		return nil, fault.Invalid.Errorf("there is no node %q%s", name, text.Suggest(string(name), known))
	}
	f.next.Edit(name, func(node *state.Node) {
		f.dropSecrets(node, inProject)
		*node = node.WithoutKeys()
	})
	if !inProject {
		delete(f.next.Nodes, name)
	}
	f.next.Sweep()
	for _, names := range [][]string{f.Rotated, f.Lost, f.Kept} {
		slices.Sort(names)
	}
	return f, nil
}

func (f *Forgetting) dropSecrets(node *state.Node, stays bool) {
	for key, held := range node.Secrets {
		if name := fmt.Sprintf("%s/%s", f.Node, key); held.Escrow.Sealed != "" && stays {
			node.Secrets[key], f.Kept = state.Held{Escrow: held.Escrow}, append(f.Kept, name)
		} else {
			f.Lost = append(f.Lost, name)
			delete(node.Secrets, key)
		}
	}
	for key := range node.Copies {
		delete(node.Copies, key)
		switch elsewhere := f.next.IsCopied(key); {
		case f.next.Shared[key].Escrow.Sealed != "" || elsewhere && !stays:
			f.Kept = append(f.Kept, key)
		case elsewhere:
			f.Lost = append(f.Lost, key)
		default:
			f.Lost = append(f.Lost, key)
			f.next.DropShared(key)
		}
	}
}

// Save writes that state.
func (f *Forgetting) Save(p *project.Project) error { return p.WriteState(f.next) }
