package wiring

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// Switch is a binding that may part a consumer from its data or expose it, and that the project doesn't ask for.
// The fleet is wired with it, so that it can still be looked at, but it must not be applied.
type Switch struct {
	Consumer spec.Instance
	Binding
	// Former is the provider that has answered so far, if that has left the project.
	Former spec.Instance
	yamldoc.Fault
}

// kept returns the provider that has answered so far, if it still can.
func (p *placing) kept(consumer *Placed, provision spec.Name, candidates []*Placed, chosen bool) *Placed {
	origins := p.boundBefore(consumer, provision)
	if len(origins) == 0 || slices.ContainsFunc(origins, func(o origin) bool { return o.Provider != origins[0].Provider }) {
		return nil
	}
	kept := p.placed[origins[0].Provider]
	switch {
	case kept == nil || kept == consumer || !slices.Contains(kept.offers(), provision):
		return nil
	case slices.Contains(candidates, kept):
		return kept
	case chosen || kept.implied && kept.Node != consumer.Node:
		return nil
	case origins[0].isLocal() && len(p.providersOn(consumer.Node, consumer, provision)) > 0:
		return nil // it has moved from one node with a provider to another, and either may be meant
	default:
		return kept
	}
}

func (o origin) isLocal() bool { return o.Provider.Node == o.consumer.Node }

// hasCounterpart reports whether a provider is to a consumer what the origin's was: the module of that name on its own node.
func (o origin) hasCounterpart(consumer, provider *Placed) bool {
	return o.isLocal() && provider.Instance == spec.Instance{Node: consumer.Node, Module: o.Provider.Module}
}

// checkSwitch is for a provider that is new to its consumer.
func (p *placing) checkSwitch(consumer *Placed, provision spec.Name, provider *Placed) {
	choice, chosen := p.choice(consumer, provision)
	origins := p.boundBefore(consumer, provision)
	if len(origins) == 0 {
		if !chosen {
			p.checkCopy(consumer, provision, provider)
		}
		return
	}
	for _, o := range origins {
		// A choice of the very node where the old provider was says nothing new.
		asked := chosen && (choice.Module != "" || choice.Node != o.Provider.Node)
		// What every node has, or what was installed for the consumer, goes along with it.
		comesAlong := o.hasCounterpart(consumer, provider) && provider.Cause != Listed && (o.Implied || !o.isGranted())
		if asked || comesAlong || o.Provider == provider.Instance {
			return
		}
	}
	old := origins[0].Provider
	problem := fmt.Sprintf("has had %s from %s", provision, old)
	back := fmt.Sprintf("put %s back", old)
	switch there := p.placed[old]; {
	case there != nil && slices.Contains(there.offers(), provision):
		back = fmt.Sprintf("write providers: {%s: %s}", provision, there.Instance)
	case there != nil:
		problem += ", which no longer provides it"
	default:
		problem += ", which is no longer in the project"
		if old.Node == provider.Node && !old.IsRecord() {
			back += fmt.Sprintf(", or if it was renamed, give %s renamed_from: %s", provider.Module, old.Module)
		} else if old.Module == provider.Module && !old.IsRecord() {
			back += fmt.Sprintf(", or if it is to move, apply %s, %s and its consumers together with --move-data", old.Node, provider.Node)
		}
	}
	p.addSwitch(consumer, provision, provider, problem, back)
	if p.placed[old] == nil {
		p.Switches[len(p.Switches)-1].Former = old
	}
}

// formerProvider ends the fault of a requirement that has no answer, if the provider that it had has gone.
func (p *placing) formerProvider(consumer *Placed, provision spec.Name) string {
	for _, o := range p.boundBefore(consumer, provision) {
		if there := p.placed[o.Provider]; there == nil || !slices.Contains(there.offers(), provision) {
			return fmt.Sprintf("; %s has had %s from %s, which holds any data that it has, so to keep that, put %[3]s back",
				consumer.Module, provision, o.Provider)
		}
	}
	return ""
}

// checkCopy is for a consumer that is new. It goes by its copies on other nodes, if it has any.
func (p *placing) checkCopy(consumer *Placed, provision spec.Name, provider *Placed) {
	var other origin
	for _, copied := range p.namesakes[consumer.Module].stay {
		o := origin{Binding: p.earlier.Bound(copied, provision), consumer: copied}
		theirs := p.placed[o.Provider]
		if theirs == provider || o.hasCounterpart(consumer, provider) {
			return
		}
		if theirs != nil && other.Module == "" {
			other = o
		}
	}
	if other.Module != "" {
		problem := fmt.Sprintf("is a copy of %s, which gets %s from %s", other.consumer, provision, other.Provider)
		p.addSwitch(consumer, provision, provider, problem, fmt.Sprintf("write providers: {%s: %s}", provision, other.Provider))
	}
}

func (p *placing) addSwitch(consumer *Placed, provision spec.Name, provider *Placed, problem, back string) {
	at := cmp.Or(consumer.Use.Source, p.project.Nodes[consumer.Node].Source).At
	message := fmt.Sprintf("node %s: %s %s, and %s may not have its data; %s, or to use %[4]s, write providers: {%[6]s: %[4]s}",
		consumer.Node, consumer.Module, problem, provider.Instance, back, provision)
	p.Switches = append(p.Switches, Switch{
		Consumer: consumer.Instance,
		Binding:  Binding{Provision: provision, Provider: provider.Instance},
		Fault:    yamldoc.Fault{Position: at, Message: message},
	})
}
