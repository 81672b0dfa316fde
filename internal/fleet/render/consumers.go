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

// checkLogins holds a provider's consumers to its limit, and apart. A provider that grants
// nothing and states no limit has no use for logins.
func (i *instance) checkLogins(faults *yamldoc.Faults) {
	holders := map[spec.Login]spec.Instance{}
	for _, provision := range slices.Sorted(maps.Keys(i.given)) {
		for _, b := range i.given[provision] {
			consumer := i.fleet.instances[b.consumer]
			at := cmp.Or(consumer.Use.Source, consumer.machine.stated.Source).Where("login")
			if len(b.login) > i.module.LoginLimit && (b.granted() || i.module.Source.Has("login_limit")) {
				faults.Addf(at, "node %s: %s's login for %s, %s, has %d characters, and %s takes %d; give the module a shorter slug, or this instance a login",
					consumer.Node, consumer.Module, provision, b.login, len(b.login), i.Instance, i.module.LoginLimit)
			}
			if other, taken := holders[b.login]; taken && other != b.consumer && b.granted() {
				faults.Addf(at, "node %s: %s's login for %s, %s, is that of %s too; give the module another slug, or this instance a login",
					consumer.Node, consumer.Module, provision, b.login, other)
			} else if b.granted() {
				holders[b.login], i.logins[b.login] = b.consumer, true
			}
		}
	}
}

// isLive reports whether the project still has a binding that the state does.
func (f *Fleet) isLive(node spec.Name, earlier state.Binding) bool {
	consumer := f.instances[spec.Instance{Node: node, Module: earlier.Module}]
	return consumer != nil && consumer.bindings[earlier.Provision] != nil && consumer.bindings[earlier.Provision].Provider == earlier.Provider
}

// addLeavers keeps consumers that may still run, and logins that they may still use, on their providers' lists.
func (f *Fleet) addLeavers() {
	for _, node := range slices.Sorted(maps.Keys(f.State.Nodes)) {
		for _, earlier := range f.State.Nodes[node].Bindings {
			provider := f.instances[earlier.Provider]
			if provider == nil || !slices.Contains(provider.module.Offers(), earlier.Provision) {
				continue
			}
			leaver := &binding{
				Binding:  wiring.Binding{Provision: earlier.Provision, Provider: earlier.Provider},
				consumer: spec.Instance{Node: node, Module: earlier.Module}, provider: provider, login: cmp.Or(earlier.Former, earlier.Login), leaving: true,
			}
			if f.isLive(node, earlier) && (!leaver.granted() || !earlier.InUse()) || !f.isLive(node, earlier) && f.stageOnceGone(node, earlier) == state.Left {
				continue
			}
			// A login that a consumer has now can have only that one's password.
			if !leaver.granted() || earlier.Credential != "" && !provider.logins[leaver.login] {
				leaver.values, provider.machine.hasLeavers = yamldoc.FromJSON(earlier.Values), true
				provider.given[earlier.Provision] = append(provider.given[earlier.Provision], leaver)
			}
		}
	}
}

// stageOnceGone is that of a binding which the project no longer has. A move that never
// finished is dropped at once, so that the binding before it is the one that counts.
func (f *Fleet) stageOnceGone(node spec.Name, earlier state.Binding) state.Stage {
	if earlier.Stage == state.Left || f.State.Bound(spec.Instance{Node: node, Module: earlier.Module}, earlier.Provision).Provider != earlier.Provider && earlier.Stage == state.Joining {
		return state.Left
	}
	return state.Leaving
}

// settleGiven sorts the consumers, and leaves out those for which no credential can be sealed yet.
func (i *instance) settleGiven() {
	for provision, consumers := range i.given {
		consumers = slices.DeleteFunc(consumers, func(b *binding) bool { return b.granted() && i.fleet.Facts[b.consumer.Node].Absent })
		slices.SortStableFunc(consumers, func(a, b *binding) int {
			return cmp.Or(cmp.Compare(a.consumer.Node, b.consumer.Node), cmp.Compare(a.consumer.Module, b.consumer.Module))
		})
		i.given[provision] = consumers
	}
}
