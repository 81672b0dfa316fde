package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// copyGroup identifies the copies of a module that answer the same requests, and that each log in for one provision.
type copyGroup struct {
	module spec.Name
	route  string
	// through is the provision that routes the requests, and provision the one that they log in for.
	through, provision spec.Name
	// common is a provider that they all have, of either provision.
	common spec.Instance
}

// checkCopies refuses copies that share a route but not their data, since a request would get the data of
// whichever answered. Where they already run so, it only warns.
func (f *Fleet) checkCopies(faults *yamldoc.Faults) {
	groups := map[copyGroup][]*instance{}
	var order []copyGroup
	join := func(group copyGroup, consumer *instance) {
		if groups[group] == nil {
			order = append(order, group)
		}
		groups[group] = append(groups[group], consumer)
	}
	f.eachGranted(func(b *binding) {
		consumer := f.instances[b.consumer]
		for _, through := range slices.Sorted(maps.Keys(consumer.bindings)) {
			routed := consumer.bindings[through]
			if routed == b {
				continue
			}
			for _, route := range consumer.routesOf(routed, routed.values) {
				for _, common := range slices.Compact([]spec.Instance{routed.Provider, b.Provider}) {
					join(copyGroup{consumer.Use.Module, route, through, b.Provision, common}, consumer)
				}
			}
		}
	})
	for _, group := range order {
		f.checkCopyGroup(group, groups[group], faults)
	}
}

// routesOf returns the requests that a consumer's values ask a provider for, with an entry for each host.
func (i *instance) routesOf(b *binding, values *yamldoc.Node) (routes []string) {
	hosts := itemsOf(values.Get(hostKey))
	if len(hosts) == 0 {
		hosts = []*yamldoc.Node{nil}
	}
	for _, host := range hosts {
		if route := i.routeOf(b, textOf(host), values); route != "" {
			routes = append(routes, route)
		}
	}
	slices.Sort(routes)
	return slices.Compact(routes)
}

// routeOf returns "" if the values are no route.
func (i *instance) routeOf(b *binding, host string, values *yamldoc.Node) string {
	ownNames := []string{"", "localhost", loopback, string(i.Node), i.machine.Host, i.fleet.hostName(i.Node)}
	if b.Provision != routeProvision && (b.granted() || slices.Contains(ownNames, host)) {
		return ""
	}
	var parts []string
	for _, pair := range values.Entries() {
		if host != "" && strings.HasPrefix(pair.Value.Text, "/") {
			parts = append(parts, strings.ToLower(strings.TrimSuffix(pair.Value.Text, "/")))
		} else if host == "" && pair.Key != portKey {
			parts = append(parts, fmt.Sprint(pair.Value.Value()))
		}
	}
	slices.Sort(parts)
	return strings.ToLower(host) + strings.Join(parts, " ")
}

func (f *Fleet) checkCopyGroup(group copyGroup, copies []*instance, faults *yamldoc.Faults) {
	// The fix names a login that has data, if any has.
	model := copies[max(0, slices.IndexFunc(copies, func(i *instance) bool { return i.keepsItsLogin(group.provision) }))]
	wanted := model.bindings[group.provision]
	var odd *instance
	var names, accounts []string
	fix := "login"
	for _, i := range copies {
		b := i.bindings[group.provision]
		// Providers that the project names for both are meant to differ, like a cache on each node.
		strays := b.Provider != wanted.Provider && (!i.chooses(group.provision) || !model.chooses(group.provision))
		if strays || b.login != wanted.login {
			odd = cmp.Or(odd, i)
		}
		if strays {
			fix = fmt.Sprintf("providers: {%s: %s} and the same login", group.provision, wanted.Provider)
		}
		names = append(names, i.String())
		accounts = append(accounts, fmt.Sprintf("%s at %s", b.login, b.Provider))
	}
	if odd == nil {
		return
	}
	message := fmt.Sprintf("%s share the route %s, but not their %s (%s), so its answers would depend on the copy; give each the same %s, as in %s",
		text.Some(names), group.route, group.provision, text.Some(slices.Compact(accounts)), fix, odd.withLogin(wanted.login))
	if f.Past != nil || f.alreadyRun(group, copies) {
		f.warn("%s. They then all use the data of the login that you name; the others' data stays where it is, unused", message)
	} else {
		faults.Addf(odd.loginAt(), "%s", message)
	}
}

func (i *instance) chooses(provision spec.Name) bool {
	_, own := i.Use.Providers[provision]
	_, ofNode := i.machine.config.Providers[provision]
	return own || ofNode
}

// keepsItsLogin reports whether the instance was last applied with the provider and the login that it has now.
func (i *instance) keepsItsLogin(provision spec.Name) bool {
	b := i.bindings[provision]
	earlier := i.fleet.State.Binding(b.consumer, provision, b.Provider)
	return earlier != nil && earlier.InUse() && cmp.Or(earlier.Former, earlier.Login) == b.login
}

// alreadyRun reports whether all the copies were last applied with the logins that they have now, behind one route.
func (f *Fleet) alreadyRun(group copyGroup, copies []*instance) bool {
	sharers := map[string]int{}
	for _, i := range copies {
		earlier := f.State.Bound(i.Instance, group.through)
		if earlier.Module == "" || !earlier.InUse() || !i.keepsItsLogin(group.provision) {
			return false
		}
		for _, route := range i.routesOf(i.bindings[group.through], yamldoc.FromJSON(earlier.Values)) {
			sharers[route]++
		}
	}
	return slices.Contains(slices.Collect(maps.Values(sharers)), len(copies))
}
