package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// checkLogins refuses logins that are too long for a provider, or that two consumers share.
// A provider that grants
// nothing and states no limit has no use for logins.
func (i *instance) checkLogins(faults *yamldoc.Faults) {
	holders := map[spec.Login]spec.Instance{}
	for _, provision := range slices.Sorted(maps.Keys(i.consumersOf)) {
		for _, b := range i.consumersOf[provision] {
			consumer := i.fleet.instances[b.consumer]
			at := cmp.Or(consumer.Use.Source, consumer.machine.config.Source).Where("login")
			if len(b.login) > i.module.LoginLimit && (b.granted() || i.module.Source.Has("login_limit")) {
				faults.Addf(at, "node %s: %s's login for %s, %s, has %d characters, and %s takes %d; give the module a shorter slug, or this instance a login",
					consumer.Node, consumer.Module, provision, b.login, len(b.login), i.Instance, i.module.LoginLimit)
			}
			if other, taken := holders[b.login]; taken && other != b.consumer && b.granted() {
				faults.Addf(at, "node %s: %s's login for %s, %s, is that of %s too; give the module another slug, or this instance a login",
					consumer.Node, consumer.Module, provision, b.login, other)
			} else if b.granted() {
				holders[b.login] = b.consumer
				i.logins[b.login] = true
			}
		}
	}
}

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
			var mayBeInUse bool
			if f.isLive(node, earlier) { // only its login may be changing
				mayBeInUse = leaving.granted() && earlier.InUse()
			} else {
				mayBeInUse = f.stageOnceGone(node, earlier) != state.Left
			}
			if !mayBeInUse {
				continue
			}
			// A login that a consumer has now can have only that one's password.
			if !leaving.granted() || earlier.Credential != "" && !provider.logins[leaving.login] {
				leaving.values = yamldoc.FromJSON(earlier.Values)
				provider.machine.hasLeavingConsumers = true
				provider.consumersOf[earlier.Provision] = append(provider.consumersOf[earlier.Provision], leaving)
			}
		}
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

// sortConsumers sorts the consumers, and leaves out those for which no credential can be sealed yet.
func (i *instance) sortConsumers() {
	for provision, consumers := range i.consumersOf {
		consumers = slices.DeleteFunc(consumers, func(b *binding) bool { return b.granted() && i.fleet.Facts[b.consumer.Node].Absent })
		slices.SortStableFunc(consumers, func(a, b *binding) int {
			return cmp.Or(cmp.Compare(a.consumer.Node, b.consumer.Node), cmp.Compare(a.consumer.Module, b.consumer.Module))
		})
		i.consumersOf[provision] = consumers
	}
}
