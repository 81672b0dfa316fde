package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/state"
	"github.com/outfit/outfit/internal/wire"
)

// checkLogins holds a provider's consumers to its limit, and apart. A provider that grants
// nothing and states no limit has no use for logins.
func (i *instance) checkLogins(faults *document.Faults) {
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
				holders[b.login] = b.consumer
			}
		}
	}
}

// isLive reports whether the project still has a binding that the state does.
func (f *Fleet) isLive(node spec.Name, earlier state.Binding) bool {
	consumer := f.instances[spec.Instance{Node: node, Module: earlier.Module}]
	return consumer != nil && consumer.bindings[earlier.Provision] != nil && consumer.bindings[earlier.Provision].Provider == earlier.Provider
}

// addLeavers keeps consumers that may still run on their providers' lists. Nothing will stop
// one whose node has left the project, so that isn't waited for.
func (f *Fleet) addLeavers() {
	for _, node := range f.names {
		for _, earlier := range f.State.Nodes[node].Bindings {
			provider := f.instances[earlier.Provider]
			if earlier.Stage == state.Left || f.isLive(node, earlier) || provider == nil || !slices.Contains(provider.module.Offers(), earlier.Provision) {
				continue
			}
			// A login that has moved to another consumer can have only one password.
			if provider.grants(earlier.Provision) && (earlier.Credential == "" ||
				slices.ContainsFunc(provider.given[earlier.Provision], func(b *binding) bool { return b.login == earlier.Login })) {
				continue
			}
			provider.given[earlier.Provision] = append(provider.given[earlier.Provision], &binding{
				Binding:  wire.Binding{Provision: earlier.Provision, Provider: earlier.Provider},
				consumer: spec.Instance{Node: node, Module: earlier.Module}, provider: provider, login: earlier.Login,
				values: document.FromJSON(earlier.Values),
			})
		}
	}
}

// settleGiven sorts the consumers, and leaves out those for which no credential can be sealed yet.
func (i *instance) settleGiven() {
	for provision, consumers := range i.given {
		consumers = slices.DeleteFunc(consumers, func(b *binding) bool { return b.granted() && i.fleet.Facts[b.consumer.Node].Absent })
		slices.SortFunc(consumers, func(a, b *binding) int {
			return cmp.Or(cmp.Compare(a.consumer.Node, b.consumer.Node), cmp.Compare(a.consumer.Module, b.consumer.Module))
		})
		i.given[provision] = consumers
	}
}
