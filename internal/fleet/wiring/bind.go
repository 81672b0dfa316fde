package wiring

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project/spec"
)

// edge says that a consumer follows its provider.
type edge struct{ consumer, provider *Placed }

// bind answers a node's requirements, and returns the answers to the optional ones.
func (p *placing) bind(node spec.Name) (optional []edge) {
	var asked []spec.Name
	for _, consumer := range p.Nodes[node] {
		asked = append(asked, consumer.module.Asks()...)
		if consumer.Use.Source != nil {
			p.refuseUnusedChoices(consumer.Use.Providers, consumer.module.Asks(), string(consumer.Module)+" doesn't ask")
		}
		p.keepLogin(consumer)
		for i, use := range slices.Concat(consumer.module.Requires, consumer.module.Optional) {
			required := i < len(consumer.module.Requires)
			provider := p.answer(consumer, use, required)
			if provider == nil {
				continue
			}
			consumer.Bindings = append(consumer.Bindings, Binding{use.Name, provider.Instance, required && provider.isImpliedBy(use.Name)})
			switch {
			case provider.IsRecord():
			case required:
				consumer.after = append(consumer.after, provider)
			default:
				optional = append(optional, edge{consumer, provider})
			}
		}
	}
	p.refuseUnusedChoices(p.project.Nodes[node].Providers, asked, fmt.Sprintf("no module on node %s asks", node))
	return optional
}

func (p *placing) refuseUnusedChoices(choices map[spec.Name]spec.Provider, asked []spec.Name, who string) {
	for provision, choice := range choices {
		if !slices.Contains(asked, provision) && !p.Partial {
			p.faults.Addf(choice.At, "this would do nothing: %s for %s", who, provision)
		}
	}
}

func (p *Placed) isImpliedBy(provision spec.Name) bool {
	return p.Cause == Requirement && p.Module == provision
}

// choice returns the provider that the project names: the instance's, or else its node's.
func (p *placing) choice(consumer *Placed, provision spec.Name) (spec.Provider, bool) {
	choice, chosen := consumer.Use.Providers[provision]
	if !chosen {
		choice, chosen = p.project.Nodes[consumer.Node].Providers[provision]
	}
	return choice, chosen
}

// preferred returns the provider that needs no choosing, if there is one: a record that the
// consumer manages, or what was installed for this very provision.
func (p *placing) preferred(consumer *Placed, provision spec.Name, candidates []*Placed) *Placed {
	for _, candidate := range candidates {
		if candidate.isImpliedBy(provision) || candidate.IsRecord() && p.project.Records[candidate.Module].ManagedBy(consumer.Instance) {
			return candidate
		}
	}
	return nil
}

func (p *placing) answer(consumer *Placed, use spec.Use, required bool) *Placed {
	candidates := p.candidates(consumer, use.Name)
	choice, chosen := p.choice(consumer, use.Name)
	if chosen {
		candidates = p.chosenBy(choice, consumer, use.Name)
	}
	if kept := p.kept(consumer, use.Name, candidates, chosen); kept != nil {
		return kept
	}
	provider := p.pick(consumer, use, required, candidates)
	if provider != nil && !p.Partial {
		p.checkSwitch(consumer, use.Name, provider)
	}
	return provider
}

// pick answers a requirement that no provider has answered so far, or says why it can't.
func (p *placing) pick(consumer *Placed, use spec.Use, required bool, candidates []*Placed) *Placed {
	choice, chosen := p.choice(consumer, use.Name)
	switch preferred := p.preferred(consumer, use.Name, candidates); {
	case preferred != nil:
		return preferred
	case len(candidates) == 1:
		return candidates[0]
	case use.Name == "" || chosen && choice.Node == "" || p.Partial:
	case len(candidates) > 1:
		p.faults.Addf(p.project.Nodes[consumer.Node].Source.Where("providers"),
			"node %s: %s asks for %s, which %s all provide; choose with providers: {%s: %s}%s",
			consumer.Node, consumer.Module, use.Name, text.Some(candidates), use.Name, candidates[0].Instance, p.formerProvider(consumer, use.Name))
	case chosen:
		p.faults.Addf(choice.At, "node %s: %s asks for %s, but %s%s",
			consumer.Node, consumer.Module, use.Name, p.whyNot(choice, use.Name), p.formerProvider(consumer, use.Name))
	case required:
		p.leaveUnanswered(use.Name)
		p.faults.Addf(use.At, "node %s: %s requires %s, which no module on any node provides, and no repository has a module of that name; %s%s",
			consumer.Node, consumer.Module, use.Name, p.providerHint(consumer, use.Name), p.formerProvider(consumer, use.Name))
	}
	return nil
}

// checkManagers refuses a manager that isn't one of its record's consumers.
func (p *placing) checkManagers() {
	for name, record := range p.project.Records {
		manager := p.placed[spec.Instance{Node: record.Manager.Node, Module: record.Manager.Module}]
		switch {
		case record.Manager.Module == "" || p.Partial:
		case manager == nil:
			p.faults.Addf(record.Manager.At, "there is no module %s on a node %s", record.Manager.Module, record.Manager.Node)
		case !slices.ContainsFunc(manager.Bindings, func(b Binding) bool { return b.Provider == spec.Instance{Module: name} }):
			p.faults.Addf(record.Manager.At, "%s doesn't get %s from this record, so it can't manage it; have it require that, with providers: {%s: %s}",
				manager, record.Provides, record.Provides, name)
		}
	}
}

// candidates returns the providers on the consumer's node, or else those on all others.
func (p *placing) candidates(consumer *Placed, provision spec.Name) []*Placed {
	if near := p.providersOn(consumer.Node, consumer, provision); len(near) > 0 {
		return near
	}
	far := p.shared[provision]
	if slices.Contains(consumer.offers(), provision) {
		// A pooler provides what it requires, and its copies on other nodes are no answer either.
		return slices.DeleteFunc(slices.Clone(far), func(other *Placed) bool { return other.Use.Module == consumer.Use.Module })
	}
	return far
}

func (p *placing) providersOn(node spec.Name, consumer *Placed, provision spec.Name) []*Placed {
	var providers []*Placed
	for _, placed := range p.Nodes[node] {
		if placed != consumer && slices.Contains(placed.offers(), provision) {
			providers = append(providers, placed)
		}
	}
	return providers
}

func (p *placing) chosenBy(choice spec.Provider, consumer *Placed, provision spec.Name) []*Placed {
	if record := p.placed[spec.Instance{Module: choice.Node}]; record != nil && choice.Module == "" && record.module.Name == provision {
		return []*Placed{record}
	}
	return slices.DeleteFunc(p.providersOn(choice.Node, consumer, provision), func(provider *Placed) bool {
		return choice.Module != "" && provider.Module != choice.Module
	})
}

func (p *placing) whyNot(choice spec.Provider, provision spec.Name) string {
	if record, isRecord := p.project.Records[choice.Node]; isRecord {
		return fmt.Sprintf("%s is a record, which has no modules and provides just %s", choice.Node, record.Provides)
	}
	if _, exists := p.project.Nodes[choice.Node]; !exists {
		known := append(p.project.Source.Get("nodes").Keys(), p.project.Source.Get("records").Keys()...)
		return fmt.Sprintf("there is no node %q%s", choice.Node, text.Suggest(string(choice.Node), known))
	}
	message := fmt.Sprintf("node %s has no module that provides %s", choice.Node, provision)
	if choice.Module != "" {
		message = fmt.Sprintf("node %s has no module %s that provides %s", choice.Node, choice.Module, provision)
	}
	if len(p.shared[provision]) > 0 {
		message += "; it is provided by " + text.Some(p.shared[provision])
	}
	return message
}

func (p *placing) providerHint(consumer *Placed, provision spec.Name) string {
	var able []string
	for name, module := range p.modules(consumer.Node) {
		if module != nil && name != consumer.Use.Module && slices.Contains(module.Offers(), provision) {
			able = append(able, string(name))
		}
	}
	slices.Sort(able)
	if len(able) > 0 {
		return "add " + strings.Join(able, " or ") + " to a node"
	}
	return "add one to a node; `outfit module search " + string(provision) + "` finds them"
}

// checkConflicts holds each module's conflicts against all others, so they hold both ways.
func (p *placing) checkConflicts(node spec.Name) {
	for _, placed := range p.Nodes[node] {
		for _, conflict := range placed.module.Conflicts {
			for _, other := range p.providersOn(node, placed, conflict.Name) {
				what := string(other.Module)
				if other.Module != conflict.Name {
					what = fmt.Sprintf("%s, which %s provides", conflict.Name, other.Module)
				}
				p.faults.Addf(conflict.At, "node %s: %s conflicts with %s%s%s; put them on different nodes",
					node, placed.Module, what, placed.origin(), other.origin())
			}
		}
	}
}

// origin tells how a module that the project doesn't list came to be there.
func (p *Placed) origin() string {
	if p.By == nil {
		return ""
	}
	return " (" + p.Chain() + ")"
}

// Chain says what put the module there, starting from one that the project lists.
func (p *Placed) Chain() string {
	if p.By == nil {
		return string(p.Module)
	}
	joint, verb := ", which ", "depends on "
	if p.By.By == nil {
		joint = " "
	}
	if p.Cause == Requirement {
		verb = "requires "
	}
	return p.By.Chain() + joint + verb + string(p.Module)
}
