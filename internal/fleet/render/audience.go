package render

import (
	"cmp"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project/spec"
)

// Audience says in words who may reach the port.
func (use PortUse) Audience() string {
	who := cmp.Or(map[string]string{
		string(spec.FromMachine):   "only its own machine",
		string(spec.FromMesh):      "every node of the mesh",
		string(spec.FromConsumers): "its consumers",
		string(spec.FromProviders): "its providers",
		Site:                       "the nodes of its site",
		Unfiltered:                 "anywhere, since nothing filters it",
	}[use.From], use.From)
	if len(use.Sources) > 0 {
		who += ", on " + text.Some(use.Sources)
	} else if use.From == string(spec.FromConsumers) || use.From == string(spec.FromProviders) {
		who += ", of which none is on another node"
	}
	return who
}
