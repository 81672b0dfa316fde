package resolver

import "slices"

// term says that a module has one of some values.
type term struct {
	*module
	values set
}

// clause is terms that can't all be true: PubGrub's incompatibility. One with none says
// that nothing fits.
type clause struct {
	terms []term
	// It was learnt from two others, or else is one of the facts that follow.
	from [2]*clause

	need        *requirement
	unusable    *candidate
	unsupported *deadEnd
}

// with adds a term. One that is always true says nothing, and is left out.
func (c *clause) with(m *module, values set) *clause {
	if i := slices.IndexFunc(c.terms, func(t term) bool { return t.module == m }); i >= 0 {
		c.terms[i].values = c.terms[i].values.and(values)
	} else if !m.anything.within(values) {
		c.terms = append(c.terms, term{m, values})
	}
	return c
}

// combine returns what follows from two clauses that both have a term on pivot.
func combine(a, b *clause, pivot *module) *clause {
	learnt := &clause{from: [2]*clause{a, b}}
	either := pivot.only()
	for _, t := range slices.Concat(a.terms, b.terms) {
		if t.module == pivot {
			either = either.or(t.values)
		} else {
			learnt.with(t.module, t.values)
		}
	}
	return learnt.with(pivot, either)
}

// facts returns the clauses, other than learnt ones, that c follows from.
func (c *clause) facts() (facts []*clause) {
	seen := map[*clause]bool{}
	for stack := []*clause{c}; len(stack) > 0; {
		next := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		switch {
		case seen[next]:
		case next.from[0] == nil:
			facts = append(facts, next)
		default:
			stack = append(stack, next.from[:]...)
		}
		seen[next] = true
	}
	return facts
}
