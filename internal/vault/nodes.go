package vault

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/authority"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/state"
	"github.com/outfit/outfit/internal/words"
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
		ends := authority.TermOf(node.Certificate, p.State.Authority.Certificate, name, node.Keys.TLS).End
		nodes = append(nodes, Enrolment{name, node.Enrolled(), inProject, node.Keys.Age, node.Address, node.Overlay, ends})
	}
	return nodes
}

// Forgetting is what dropping a node's keys comes to, by the secrets' names.
type Forgetting struct {
	Node spec.Name `json:"node"`
	// Rotated are the credentials that it held, which the next apply mints anew for both ends.
	Rotated []string `json:"rotated"`
	// Lost are its own secrets that nothing else can open.
	Lost []string `json:"lost"`
	// Kept are those that it held and that stay as they are, since data may depend on them.
	Kept []string `json:"kept"`

	next state.State
}

// Forget works out the state without a node's keys. One that has left the project goes altogether.
func Forget(p *project.Project, name spec.Name) (*Forgetting, error) {
	_, inProject := p.Spec.Nodes[name]
	if _, inState := p.State.Nodes[name]; !inProject && !inState {
		var known []string
		for _, node := range Nodes(p) {
			known = append(known, string(node.Name))
		}
		return nil, fault.Invalid.Errorf("there is no node %q%s", name, words.Suggest(string(name), known))
	}
	f := &Forgetting{Node: name, Rotated: []string{}, Lost: []string{}, Kept: []string{}, next: p.State.Clone()}
	for consumer, node := range f.next.Nodes {
		for i, b := range node.Bindings {
			if b.Credential != "" && (consumer == name || b.Provider.Node == name) {
				node.Bindings[i].Credential, f.Rotated = "", append(f.Rotated, fmt.Sprintf("%s/%s/%s", consumer, b.Module, b.Provision))
			}
		}
	}
	f.next.Edit(name, func(node *state.Node) {
		f.dropSecrets(node, inProject)
		*node = state.Node{Forgotten: true, Overlay: node.Overlay, Ports: node.Ports, Bindings: node.Bindings, Secrets: node.Secrets}
	})
	if !inProject {
		delete(f.next.Nodes, name)
	}
	for _, names := range [][]string{f.Rotated, f.Lost, f.Kept} {
		slices.Sort(names)
	}
	return f, nil
}

func (f *Forgetting) dropSecrets(node *state.Node, stays bool) {
	for key, held := range node.Secrets {
		delete(node.Secrets, key)
		switch own := fmt.Sprintf("%s/%s", f.Node, key); {
		case held.Of == "" && held.Escrow.Sealed != "" && stays:
			node.Secrets[key], f.Kept = state.Held{Escrow: held.Escrow}, append(f.Kept, own)
		case held.Of == "":
			f.Lost = append(f.Lost, own)
		case f.next.Shared[key].Escrow.Sealed != "" || f.isHeld(key):
			f.Kept = append(f.Kept, key)
		default:
			f.Lost = append(f.Lost, key)
			delete(f.next.Shared, key)
		}
	}
}

func (f *Forgetting) isHeld(key string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.next.Nodes)), func(node state.Node) bool { return node.Secrets[key].Of != "" })
}

// Save writes that state.
func (f *Forgetting) Save(p *project.Project) error { return p.WriteState(f.next) }
