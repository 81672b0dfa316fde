package render

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const loopback = "127.0.0.1"

// binding joins a consumer and a provider.
type binding struct {
	wiring.Binding
	consumer spec.Instance
	// provider is nil for a record.
	provider *instance
	login    spec.Login
	values   *yamldoc.Node
	// offered are the consumer's ports that its values name, which the provider will dial.
	offered []*listen
	// secrets are those that its values name, as the provider's node wants them.
	secrets []state.Secret
	// faulty means that a fault in its values has been reported.
	faulty  bool
	leaving bool
}

func (b *binding) credential() state.Secret {
	return state.Secret{Kind: state.Credential, Instance: b.consumer, Name: string(b.Provision), Provider: b.Provider}
}

// granted reports whether the binding has a credential.
func (b *binding) granted() bool { return b.provider != nil && b.provider.grants(b.Provision) }

func (i *instance) grants(provision spec.Name) bool {
	_, grants := i.places.Grants[provision]
	return grants
}

func (f *Fleet) bind(faults *yamldoc.Faults) {
	f.each(func(i *instance) {
		for _, answer := range i.Bindings {
			if provider := f.instances[answer.Provider]; provider != nil || answer.Provider.IsRecord() {
				i.bindings[answer.Provision] = &binding{Binding: answer, consumer: i.Instance, provider: provider, login: i.login()}
			}
		}
	})
	f.each(func(i *instance) {
		i.places = i.module.Places(i.filler(faults).fillPlain, faults)
		for _, provision := range i.module.Offers() {
			i.serve(provision, faults)
		}
	})
	f.each(func(i *instance) { i.contribute(faults) })
	f.each(func(i *instance) {
		for _, answer := range i.Bindings {
			if b := i.bindings[answer.Provision]; b != nil && b.provider != nil {
				f.checkReach(b, faults)
				b.provider.consumersOf[b.Provision] = append(b.provider.consumersOf[b.Provision], b)
			}
		}
	})
	f.each(func(i *instance) { i.checkLogins(faults) })
	f.checkCopies(faults)
	f.choosePasswords()
	f.addLeavingConsumers()
	f.each((*instance).sortConsumers)
}

// fillMap fills an entry of serves or contributes.
func (f *filler) fillMap(written *yamldoc.Node) *yamldoc.Node {
	filled := &yamldoc.Node{Kind: yamldoc.Map, At: f.module.Source.At}
	if written != nil && written.Kind != yamldoc.Null {
		filled.At = written.At
		value := f.fillPlain(written)
		decoder := &yamldoc.Decoder{Faults: f.faults}
		if value.Kind != yamldoc.Unknown && decoder.Expect(value, yamldoc.Map) {
			filled.Pairs = slices.Clone(value.Pairs)
		}
	}
	return filled
}

// serve returns the facts for a provision's consumers. They may come from the module's own
// providers, so they are filled when first asked for.
func (i *instance) serve(provision spec.Name, faults *yamldoc.Faults) *yamldoc.Node {
	written := i.module.Serves[provision]
	if served, asked := i.served[provision]; served != nil {
		return served
	} else if asked {
		faults.Addf(written.At, "node %s: what %s serves for %s depends on itself, by way of ${bound:…}", i.Node, i.Module, provision)
		return &yamldoc.Node{Kind: yamldoc.Map}
	}
	i.served[provision] = nil
	served := i.filler(faults).fillMap(written)
	if place := slices.Index(served.Keys(), "port"); place >= 0 {
		served.Pairs[place].Value = i.redirect(written.Get("port"), served.Pairs[place].Value)
	} else if len(i.listens) == 1 {
		served.Pairs = append(served.Pairs, yamldoc.Pair{Key: "port", Value: yamldoc.Number(int(i.listens[0].Number), i.listens[0].At)})
	}
	i.served[provision] = served
	return served
}

// redirect replaces a served port that is written as a plain number by the machine's port for that listen.
func (i *instance) redirect(written, filled *yamldoc.Node) *yamldoc.Node {
	probe := i.filler(new(yamldoc.Faults))
	if written != nil {
		if strings.Contains(written.Text, "${bound:") {
			return filled
		}
		probe.fillPlain(written)
	}
	number, err := strconv.ParseUint(filled.Text, 10, 16)
	tcp := resource.Socket{Number: uint16(number), Protocol: resource.TCP}
	udp := resource.Socket{Number: uint16(number), Protocol: resource.UDP}
	l := cmp.Or(i.listen(tcp), i.listen(udp))
	if err != nil || l == nil || len(probe.portsRead) > 0 {
		return filled
	}
	return yamldoc.Number(int(l.Number), filled.At)
}

// serves returns what a binding's provider or record serves.
func (f *Fleet) serves(b *binding, faults *yamldoc.Faults) *yamldoc.Node {
	if b.provider != nil {
		return b.provider.serve(b.Provision, faults)
	}
	return cmp.Or(f.Project.Records[b.Provider.Module].Serves, &yamldoc.Node{Kind: yamldoc.Map})
}

// endpoints returns the keys of a binding that say who its ends are.
func (f *Fleet) endpoints(b *binding) map[string]string {
	if b.provider == nil {
		return map[string]string{"from": string(b.Provider.Module), "as": string(b.login)}
	}
	address := b.provider.machine.Host
	if known := f.mesh.Address(b.Provider.Node); known.IsValid() {
		address = known.String()
	}
	return map[string]string{
		"from":    string(b.Provider.Node),
		"as":      string(b.login),
		"at":      f.hostName(b.Provider.Node),
		"address": address,
	}
}

// facts returns what ${bound:…} reads: the endpoints, and after them what is served.
func (f *Fleet) facts(b *binding, faults *yamldoc.Faults) *yamldoc.Node {
	facts := &yamldoc.Node{Kind: yamldoc.Map}
	where := f.endpoints(b)
	for _, key := range slices.Sorted(maps.Keys(where)) {
		facts.Pairs = append(facts.Pairs, yamldoc.Pair{Key: key, Value: textAt(where[key], yamldoc.Position{})})
	}
	facts.Pairs = append(facts.Pairs, f.serves(b, faults).Pairs...)
	return facts
}

// hostName returns the name by which a node is reached.
func (f *Fleet) hostName(node spec.Name) string {
	if f.Facts[node].Root != "" {
		return loopback
	}
	return mesh.NameOf(node)
}
