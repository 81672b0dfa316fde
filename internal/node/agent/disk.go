package agent

import (
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/resource"
)

// fullDisks looks at those that Outfit, the engine and the node's resources write to.
func (n *node) fullDisks() []string {
	paths := []string{n.Host.Real("/"), n.Folder}
	resources := n.Record.Resources()
	if n.Host.Root == "" && slices.ContainsFunc(resources, resource.Resource.NeedsEngine) {
		paths = append(paths, host.EngineFolders()...)
	}
	own := len(paths)
	for _, r := range resources {
		if p, writes := r.Path(); writes {
			paths = append(paths, n.Host.Real(string(p)))
		}
		for _, volume := range r.Volumes() {
			if !volume.Named() && !strings.Contains(volume.Options, "ro") {
				paths = append(paths, n.Host.Real(volume.Source))
			}
		}
	}
	return unlessHung(host.FullDisks(paths[:own]), func() []string { return host.FullDisks(paths) })
}
