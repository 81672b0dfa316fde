package wiring

import (
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
)

// RequiredProviders returns those that answer the module's requirements, and not its optional ones.
func (p *Placed) RequiredProviders() []spec.Instance {
	var providers []spec.Instance
	for _, binding := range p.Bindings {
		if slices.ContainsFunc(p.module.Requires, func(use spec.Use) bool { return use.Name == binding.Provision }) {
			providers = append(providers, binding.Provider)
		}
	}
	return providers
}

// After returns all that is installed before the module because it needs that, on any node.
func (p *Placed) After() []spec.Instance {
	instances := make([]spec.Instance, len(p.after))
	for i, needed := range p.after {
		instances[i] = needed.Instance
	}
	return instances
}
