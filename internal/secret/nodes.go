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
	"github.com/outfit/outfit/internal/secret/seal"
)

// Enrolment is a node's keys and addresses, as the state records them.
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

// Nodes returns every node that is in the project or in its state.
func Nodes(p *project.Project) []Enrolment {
	nodes := []Enrolment{}
	names := slices.AppendSeq(p.NodeNames(), maps.Keys(p.State.Nodes))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		node := p.State.Nodes[name]
		_, inProject := p.Spec.Nodes[name]
		ends := ca.TermOf(node.Certificate, p.State.Authority.Certificate, name, node.Keys.TLS).End
		nodes = append(nodes, Enrolment{
			Name:        name,
			Enrolled:    node.Enrolled(),
			InProject:   inProject,
			Key:         node.Keys.Age,
			Address:     node.Address,
			Overlay:     node.Overlay,
			Certificate: ends,
		})
	}
	return nodes
}

// Forgetting is the effect of dropping a node's keys. Its lists hold the names of secrets.
type Forgetting struct {
	Node spec.Name `json:"node"`
	// Rotated are the node's credentials. The next apply mints new ones for both ends.
	Rotated []string `json:"rotated"`
	// Lost are secrets that aren't escrowed, so the node can't be given them again.
	Lost []string `json:"lost"`
	// Kept are secrets of the node that keep their value, since data may depend on them.
	Kept []string `json:"kept"`
	// CertificateEnds is when the node's certificate stops being good, since none can be revoked.
	CertificateEnds time.Time `json:"certificate_ends,omitzero"`

	next state.State
}

// Forget works out the state without a node's keys. A node that has left the project is removed altogether.
func Forget(p *project.Project, name spec.Name) (*Forgetting, error) {
	_, inProject := p.Spec.Nodes[name]
	f := &Forgetting{Node: name, Rotated: []string{}, Lost: []string{}, Kept: []string{}, next: p.State.Clone()}
	held := map[state.Password]bool{} // which consumers on other nodes may share
	for _, b := range p.State.Nodes[name].Bindings {
		held[b.Password()] = true
	}
	for consumer, node := range f.next.Nodes {
		for i, b := range node.Bindings {
			if b.Credential != "" && (held[b.Password()] || b.Provider.Node == name) {
				node.Bindings[i].Credential = ""
				node.Bindings[i].CopyOf = ""
				node.Bindings[i].Changed = state.Succeeding(b.Changed, time.Time{}) // or a recovery would bring it back
				f.Rotated = append(f.Rotated, fmt.Sprintf("%s/%s/%s", consumer, b.Module, b.Provision))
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
		f.CertificateEnds = ca.TermOf(node.Certificate, p.State.Authority.Certificate, name, node.Keys.TLS).End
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
			node.Secrets[key] = state.Held{Escrow: held.Escrow, Changed: held.Changed}
			f.Kept = append(f.Kept, name)
		} else if held.Escrow.Sealed != "" && f.next.HasRepository(f.Node) { // its backups may be of no use without it
			kept := state.KeptForBackups(f.Node, key)
			f.next.Shared[kept] = state.Shared{ID: seal.Mint()[:12], Escrow: held.Escrow, Changed: held.Changed}
			f.Kept = append(f.Kept, kept)
			delete(node.Secrets, key)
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

// Save writes the state that Forget worked out.
func (f *Forgetting) Save(p *project.Project) error { return p.WriteState(f.next) }
