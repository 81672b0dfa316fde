package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// isLive reports whether the project still has a binding that the state does.
func (f *Fleet) isLive(node spec.Name, earlier state.Binding) bool {
	consumer := f.instances[spec.Instance{Node: node, Module: earlier.Module}]
	if consumer == nil {
		return false
	}
	current := consumer.bindings[earlier.Provision]
	return current != nil && current.Provider == earlier.Provider
}

// addLeavingConsumers keeps consumers that may still run, and logins that they may still use, on their providers' lists.
func (f *Fleet) addLeavingConsumers() {
	for _, node := range slices.Sorted(maps.Keys(f.State.Nodes)) {
		for _, earlier := range f.State.Nodes[node].Bindings {
			provider := f.instances[earlier.Provider]
			if provider == nil || !slices.Contains(provider.module.Offers(), earlier.Provision) {
				continue
			}
			leaving := &binding{
				Binding:  wiring.Binding{Provision: earlier.Provision, Provider: earlier.Provider},
				consumer: spec.Instance{Node: node, Module: earlier.Module},
				provider: provider,
				login:    cmp.Or(earlier.Former, earlier.Login),
				leaving:  true,
			}
			if f.staysListed(leaving, earlier) && f.contributeAsBefore(leaving, earlier) {
				provider.machine.hasLeavingConsumers = true
				provider.consumersOf[earlier.Provision] = append(provider.consumersOf[earlier.Provision], leaving)
			}
		}
	}
}

// staysListed reports whether a provider keeps a binding that the state has. A login that a consumer has
// now can have only that one's password.
func (f *Fleet) staysListed(leaving *binding, earlier state.Binding) bool {
	taken := leaving.provider.logins[leaving.login]
	switch node := leaving.consumer.Node; {
	case f.isLive(node, earlier): // only its login may be changing
		return leaving.granted() && earlier.InUse() && !taken
	case f.stageOnceGone(node, earlier) == state.Left:
		return false
	default:
		return !leaving.granted() || earlier.Credential != "" && (!taken || f.keepsCredential(leaving))
	}
}

// stageOnceGone returns the stage of a binding that the project no longer has. A move that never
// finished is dropped at once, so that the binding before it is the one that counts.
func (f *Fleet) stageOnceGone(node spec.Name, earlier state.Binding) state.Stage {
	bound := f.State.Bound(spec.Instance{Node: node, Module: earlier.Module}, earlier.Provision)
	unfinishedMove := earlier.Stage == state.Joining && bound.Provider != earlier.Provider
	if earlier.Stage == state.Left || unfinishedMove {
		return state.Left
	}
	return state.Leaving
}

// sortConsumers sorts the consumers, and leaves out those with faulty values, and those for which no credential can be sealed yet.
func (i *instance) sortConsumers() {
	for provision, consumers := range i.consumersOf {
		consumers = slices.DeleteFunc(consumers, func(b *binding) bool { return b.faulty || b.granted() && i.fleet.Facts[b.consumer.Node].Absent })
		slices.SortStableFunc(consumers, func(a, b *binding) int {
			return cmp.Or(cmp.Compare(a.consumer.Node, b.consumer.Node), cmp.Compare(a.consumer.Module, b.consumer.Module))
		})
		i.consumersOf[provision] = consumers
	}
}
