package wiring

import (
	"cmp"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Doubt is why a consumer must state its login. Any of Logins may have its data.
type Doubt struct {
	Kind   DoubtKind
	Logins []spec.Login
	// Former is the consumer that had the first of them.
	Former spec.Instance
}

// DoubtKind is how a new consumer is related to those that have gone.
type DoubtKind int

// The kinds.
const (
	// AnyCopy may be any of several that have left, or is one of several that take one's place.
	AnyCopy DoubtKind = iota + 1
	// Replacement comes to a node as another consumer leaves it.
	Replacement
	// Lookalike may be one that had another name, on another node or in an earlier apply.
	Lookalike
	// Stranger has the name of one that was another module.
	Stranger
)

// removed is a login whose consumer the project no longer has.
type removed struct {
	state.DormantLogin
	// running means that no apply has taken the consumer away yet.
	running bool
}

// kin is the consumers of one name and one module, which relate to removed ones in the same way.
type kin struct{ name, module spec.Name }

func (p *Placed) kin() kin { return kin{p.Module, p.Use.Module} }

// findRemoved leaves out the logins that a consumer states, or that one of their name is coming for.
func (p *placing) findRemoved(dormant []state.DormantLogin) {
	isFree := func(d state.DormantLogin) bool {
		return p.placed[d.Consumer] == nil && p.namesakes[d.Consumer.Module].arriving == 0 && len(p.stating[d.Login]) == 0
	}
	for _, node := range slices.Sorted(maps.Keys(p.earlier.Nodes)) {
		for _, b := range p.earlier.Nodes[node].Bindings {
			consumer := spec.Instance{Node: node, Module: b.Module}
			d := state.DormantLogin{Consumer: consumer, Provision: b.Provision, Login: cmp.Or(b.Former, b.Login)}
			if b.Credential != "" && b.InUse() && isFree(d) {
				d.Likeness = p.archive.Likeness(consumer)
				p.removed = append(p.removed, removed{DormantLogin: d, running: true})
				p.leaving[node] = append(p.leaving[node], d)
			}
		}
	}
	for _, d := range dormant {
		if isFree(d) {
			p.removed = append(p.removed, removed{DormantLogin: d})
		}
	}
}

// doubtOfRename finds the consumers that one with a new name may be, if no renamed_from has been followed.
func (p *placing) doubtOfRename(consumer *Placed) Doubt {
	if len(p.removed) == 0 || len(consumer.module.Asks()) == 0 {
		return Doubt{}
	}
	for _, d := range p.leaving[consumer.Node] {
		// A rename may well come with a new image, so a module that the project has dropped needn't look alike.
		related := d.Likeness.Of == consumer.Use.Module || !p.used[d.Likeness.Of] || d.Likeness.Resembles(consumer.likeness())
		if related && slices.Contains(consumer.module.Asks(), d.Provision) {
			return Doubt{Kind: Replacement, Logins: []spec.Login{d.Login}, Former: d.Consumer}
		}
	}
	key := renaming{consumer.kin(), consumer.renamedFrom()}
	return remember(p.lookalikes, key, func() Doubt { return p.findLookalikes(consumer) })
}

// renaming is some kin, and the name that they say they had.
type renaming struct {
	kin
	from spec.Name
}

func (p *placing) findLookalikes(consumer *Placed) Doubt {
	var doubt Doubt
	likeness := consumer.likeness()
	isFurtherCopy := len(p.namesakes[consumer.Module].stay) > 0
	for _, r := range p.removed {
		named := r.Consumer.Module == consumer.renamedFrom() && (r.running || !isFurtherCopy)
		// A further instance of a module, long after another has gone, is no rename.
		alike := r.running && r.Likeness.Of == likeness.Of || !p.used[r.Likeness.Of] && r.Likeness.Resembles(likeness)
		if (named || alike && !isFurtherCopy) && slices.Contains(consumer.module.Asks(), r.Provision) {
			doubt.Kind = Lookalike
			doubt.Former = cmp.Or(doubt.Former, r.Consumer)
			doubt.Logins = append(doubt.Logins, r.Login)
		}
	}
	doubt.Logins = distinct(doubt.Logins)
	return doubt
}

func (p *Placed) likeness() state.Likeness { return state.LikenessOf(p.Use.Module, p.module.Source) }

func (p *Placed) renamedFrom() spec.Name {
	if p.Module == p.Use.Module {
		return cmp.Or(p.Use.RenamedFrom, p.module.RenamedFrom)
	}
	return p.Use.RenamedFrom
}

// isStrangerTo reports whether a consumer is known to be another program than one that had its name.
func (p *Placed) isStrangerTo(former state.Likeness) bool {
	sameModule := former.Of == p.Use.Module || former.Of == p.module.RenamedFrom
	return former.Of != "" && (!sameModule || !former.Matches(p.likeness()))
}

// remember keeps the work for many copies from growing with the square of their number.
func remember[K comparable, V any](answers map[K]V, key K, work func() V) V {
	answer, known := answers[key]
	if !known {
		answer = work()
		answers[key] = answer
	}
	return answer
}

// distinct keeps the first of equal items, in place.
func distinct[T comparable](items []T) []T {
	return distinctBy(items, func(item T) T { return item })
}

func distinctBy[T any, K comparable](items []T, keyOf func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		key := keyOf(item)
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}
