package project

import (
	"runtime"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/spec"
)

// Platform returns a node's platform, if that is known without asking the node: a local node has
// this machine's, and the state has that of a node that was applied.
func (p *Project) Platform(node spec.Name) (_ oci.Platform, known bool) {
	if p.Spec.Nodes[node].Local {
		return oci.Linux(runtime.GOARCH), true
	}
	architecture := p.State.Nodes[node].Architecture
	return oci.Linux(architecture), architecture != ""
}
