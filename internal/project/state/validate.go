package state

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// validate checks what would go into a rule set or a configuration file.
func (n Node) validate() error {
	switch {
	case n.Enrolled() && !n.Keys.Whole():
		return errors.New("one of its keys is missing or cut short")
	case n.Address.Zone() != "" || n.Overlay.IsValid() && !n.Overlay.Is4():
		return errors.New("an address is of the wrong kind")
	case slices.ContainsFunc(n.Bindings, Binding.isIncomplete):
		return errors.New("a binding is incomplete")
	}
	return nil
}

func (b Binding) isIncomplete() bool {
	knownStage := slices.Contains([]Stage{"", Joining, Leaving, Left}, b.Stage)
	return b.Module == "" || b.Provision == "" || b.Provider.Module == "" || b.Login == "" || !knownStage
}

// refuseDuplicates finds an address or port that two git branches each assigned, and a merge brought together.
func (s *State) refuseDuplicates(faults *yamldoc.Faults) {
	addresses := map[netip.Addr]spec.Name{}
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		node := s.Nodes[name]
		at := yamldoc.Start(NodeFile(name))
		if other, taken := addresses[node.Overlay]; taken && node.Overlay.IsValid() {
			faults.Addf(at, `the nodes %s and %s both have the overlay address %s; delete "overlay" from one of their files`, other, name, node.Overlay)
		}
		addresses[node.Overlay] = name
		owners := map[string]spec.Name{}
		for _, module := range slices.Sorted(maps.Keys(node.Ports)) {
			for listen, number := range node.Ports[module] {
				listen.Number = number
				if other, taken := owners[listen.String()]; taken {
					faults.Addf(at, `%s and %s both have the port %s; delete one of them from "ports"`, other, module, listen)
				}
				owners[listen.String()] = module
			}
		}
	}
}

// Gaps returns an error for each file that is missing though another refers to it. Going on without
// one would replace secrets that are in use.
func (s State) Gaps() error {
	gaps := map[string]string{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(s.Nodes))) {
		for key := range s.Nodes[name].Copies {
			if _, found := s.Shared[key]; !found {
				gaps[path.Join(Folder, sharedName(key))] = fmt.Sprintf("node %s holds that secret\n"+
					"  hint: pull or restore the file, or run `outfit state recover`; to replace the secret instead, set or rotate %s", name, key)
			}
		}
		for _, b := range s.Nodes[name].Bindings {
			if _, found := s.Nodes[b.Provider.Node]; !found && b.Credential != "" && b.Stage != Left {
				gaps[NodeFile(b.Provider.Node)] = fmt.Sprintf("%s/%s has a credential from %s\n"+
					"  hint: pull or restore the file, or run `outfit state recover`; if you renamed the node, "+
					"run `outfit node rename %s NEW`; if it is gone, run `outfit node forget %[4]s`",
					name, b.Module, b.Provider, b.Provider.Node)
			}
		}
	}
	var errs []error
	for _, file := range slices.Sorted(maps.Keys(gaps)) {
		errs = append(errs, fault.Invalid.Errorf("%s is missing, though %s", file, gaps[file]))
	}
	return errors.Join(errs...)
}
