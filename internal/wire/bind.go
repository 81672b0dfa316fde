package wire

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/words"
)

// edge says that a consumer follows its provider.
type edge struct{ consumer, provider *Placed }

// bind answers a node's requirements, and returns the answers to the optional ones.
func (p *placing) bind(node spec.Name) (optional []edge) {
	asked := map[spec.Name]bool{}
	for _, consumer := range p.Nodes[node] {
		for i, use := range slices.Concat(consumer.module.Requires, consumer.module.Optional) {
			required := i < len(consumer.module.Requires)
			asked[use.Name] = true
			provider := p.answer(consumer, use, required)
			if provider == nil {
				continue
			}
			consumer.Bindings = append(consumer.Bindings, Binding{use.Name, provider.Instance})
			if required {
				consumer.after = append(consumer.after, provider)
			} else {
				optional = append(optional, edge{consumer, provider})
			}
		}
	}
	for provision, choice := range p.project.Nodes[node].Providers {
		if !asked[provision] && !p.Partial {
			p.faults.Addf(choice.At, "this would do nothing: no module on node %s asks for %s", node, provision)
		}
	}
	return optional
}

func (p *placing) answer(consumer *Placed, use spec.Use, required bool) *Placed {
	candidates := p.candidates(consumer, use.Name)
	choice, chosen := p.project.Nodes[consumer.Node].Providers[use.Name]
	if chosen {
		candidates = p.chosenBy(choice, consumer, use.Name)
	}
	// What was installed for this very provision answers it, whatever came with it.
	if own := p.placed[Instance{consumer.Node, use.Name}]; own != nil && own.Cause == Requirement && slices.Contains(candidates, own) {
		return own
	}
	switch {
	case len(candidates) == 1:
		return candidates[0]
	case use.Name == "" || chosen && choice.Node == "" || p.Partial:
	case len(candidates) > 1:
		p.faults.Addf(p.project.Nodes[consumer.Node].Source.Where("providers"),
			"node %s: %s asks for %s, which %s all provide; choose with providers: {%s: %s}",
			consumer.Node, consumer.Module, use.Name, words.Some(candidates), use.Name, candidates[0].Instance)
	case chosen:
		p.faults.Addf(choice.At, "%s", p.whyNot(choice, use.Name))
	case required:
		if !slices.Contains(p.Unanswered, use.Name) {
			p.Unanswered = append(p.Unanswered, use.Name)
		}
		p.faults.Addf(use.At, "node %s: %s requires %s, which no module on any node provides, and no repository has a module of that name; %s",
			consumer.Node, consumer.Module, use.Name, p.wayToProvide(consumer, use.Name))
	}
	return nil
}

// candidates returns the providers on the consumer's node, or else those on all others.
func (p *placing) candidates(consumer *Placed, provision spec.Name) []*Placed {
	if near := p.providersOn(consumer.Node, consumer, provision); len(near) > 0 {
		return near
	}
	far := p.shared[provision]
	if slices.Contains(consumer.offers(), provision) {
		// A pooler provides what it requires, and its copies on other nodes are no answer either.
		return slices.DeleteFunc(slices.Clone(far), func(other *Placed) bool { return other.Module == consumer.Module })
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
	return slices.DeleteFunc(p.providersOn(choice.Node, consumer, provision), func(provider *Placed) bool {
		return choice.Module != "" && provider.Module != choice.Module
	})
}

func (p *placing) whyNot(choice spec.Provider, provision spec.Name) string {
	if _, exists := p.project.Nodes[choice.Node]; !exists {
		return fmt.Sprintf("there is no node %q%s", choice.Node, words.Suggest(string(choice.Node), p.project.Source.Get("nodes").Keys()))
	}
	message := fmt.Sprintf("node %s has no module that provides %s", choice.Node, provision)
	if choice.Module != "" {
		message = fmt.Sprintf("node %s has no module %s that provides %s", choice.Node, choice.Module, provision)
	}
	if len(p.shared[provision]) > 0 {
		message += "; it is provided by " + words.Some(p.shared[provision])
	}
	return message
}

func (p *placing) wayToProvide(consumer *Placed, provision spec.Name) string {
	var able []string
	for name, module := range p.modules {
		if module != nil && name != consumer.Module && slices.Contains(module.Offers(), provision) {
			able = append(able, string(name))
		}
	}
	if slices.Sort(able); len(able) > 0 {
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
