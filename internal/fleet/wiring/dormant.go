package wiring

import (
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// indexDormant offers no login to other nodes if, beside copies that still run, several have left or several arrive.
// That is a change in their number, and no move.
func (p *placing) indexDormant(dormant []state.DormantLogin) {
	for _, d := range dormant {
		p.dormantAt[d.Consumer] = append(p.dormantAt[d.Consumer], d)
		if p.placed[d.Consumer] == nil {
			p.dormantAway[d.Consumer.Module] = append(p.dormantAway[d.Consumer.Module], d)
		}
	}
	for name, away := range p.dormantAway {
		isAnother := func(d state.DormantLogin) bool { return d.Login != away[0].Login }
		if group := p.namesakes[name]; len(group.stay) > 0 && (group.arriving > 1 || slices.ContainsFunc(away, isAnother)) {
			delete(p.dormantAway, name)
		}
	}
}

// staysHome reports whether a new consumer may take up only a login that it left on its own node. A module that every node has doesn't move.
func (p *placing) staysHome(consumer *Placed) bool {
	return len(p.dormantAt[consumer.Instance]) > 0 || consumer.isOnEveryNode()
}

func (p *Placed) isOnEveryNode() bool {
	return p.Cause == EveryNode || p.By != nil && p.By.isOnEveryNode()
}

func (p *placing) unstated(dormant []state.DormantLogin) []state.DormantLogin {
	return slices.DeleteFunc(slices.Clone(dormant), func(d state.DormantLogin) bool { return len(p.stating[d.Login]) > 0 })
}

// dormantOrigins leaves out a provider that has gone too. Its own data is guarded where it comes back.
func (p *placing) dormantOrigins(dormant []state.DormantLogin, provision spec.Name) []origin {
	var origins []origin
	for _, d := range dormant {
		if provider := p.placed[d.Provider]; d.Provision == provision && provider != nil && slices.Contains(provider.offers(), provision) {
			bound := state.Binding{Module: d.Consumer.Module, Provision: provision, Provider: d.Provider, Implied: d.Implied}
			origins = append(origins, origin{Binding: bound, consumer: d.Consumer, dormant: true})
		}
	}
	return origins
}
