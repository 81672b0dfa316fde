package cli

import (
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/secret"
)

var (
	containerNames = targetNames("container")
	workloadNames  = targetNames("container", "service")
	loggedNames    = targetNames("container", "service", "job")
)

// jobNames lists a node's jobs, as MODULE.ID.
func jobNames(p *project.Project, args []string) []string {
	return slices.DeleteFunc(targetNames("job")(p, args), func(name string) bool { return !strings.Contains(name, ".") })
}

// targetNames lists a node's modules, and as MODULE.ID their resources of some types.
func targetNames(types ...string) names {
	return func(p *project.Project, args []string) (found []string) {
		for _, placed := range p.Placement.Nodes[spec.Name(args[0])] {
			found = append(found, string(placed.Module))
			module := p.Modules[placed.Use.Module].Module
			if module == nil {
				continue
			}
			for _, entry := range module.Install {
				id, kind := entry.Get("id"), entry.Get("type")
				if id != nil && kind != nil && slices.Contains(types, kind.Text) && !strings.Contains(id.Text, "$") {
					found = append(found, string(placed.Module)+"."+id.Text)
				}
			}
		}
		return found
	}
}

// instanceNames lists each node's modules, as NODE/MODULE.
func instanceNames(p *project.Project, _ []string) (found []string) {
	for _, modules := range p.Placement.Nodes {
		for _, placed := range modules {
			found = append(found, placed.String())
		}
	}
	return found
}

// loggedAnywhere is loggedNames on all nodes.
func loggedAnywhere(p *project.Project, _ []string) (found []string) {
	for node := range p.Spec.Nodes {
		found = append(found, loggedNames(p, []string{string(node)})...)
	}
	return found
}

func escrowedNames(p *project.Project, _ []string) (found []string) {
	for _, entry := range (&secret.Vault{Project: p}).List() {
		if entry.Escrowed {
			found = append(found, entry.Name)
		}
	}
	return found
}

func pendingSecretNames(p *project.Project, _ []string) (found []string) {
	for name, shared := range p.State.Shared {
		if shared.Replaced != nil {
			found = append(found, name)
		}
	}
	return found
}
