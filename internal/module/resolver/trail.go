package resolver

import (
	"container/heap"
	"slices"
)

// moduleState is what one search knows of a module.
type moduleState struct {
	// domain is the values that are still open to it, and steps are where the trail narrowed that.
	domain set
	steps  []int
	chosen int
	// clauses are those with a term on it, and facts those that each version brought.
	clauses []*clause
	facts   map[int][]*clause
	queued  bool
}

func (m *module) reset() {
	m.moduleState = moduleState{domain: m.anything, chosen: none, facts: map[int][]*clause{}}
}

// isOpen reports whether the module is needed, and has no version yet.
func (m *module) isOpen() bool { return m.chosen == none && !m.domain.meets(m.absent) }

// step narrows a module's domain. A decision has no cause, and starts a level.
type step struct {
	*module
	before, after set
	cause         *clause
	level         int
	chooses       bool
}

// trail is PubGrub's partial solution: the decisions so far, and what follows from them.
type trail struct {
	steps []step
	level int
	// examined is how many steps have had their consequences drawn.
	examined int
	open     queue
}

func (t *trail) narrow(m *module, to set, cause *clause) {
	if cause == nil {
		t.level++
	}
	m.steps = append(m.steps, len(t.steps))
	t.steps = append(t.steps, step{module: m, before: m.domain, after: to, cause: cause, level: t.level})
	m.domain = to
	t.enqueue(m)
}

func (t *trail) choose(m *module, at int) {
	m.chosen = at
	t.narrow(m, m.only(at), nil)
	t.steps[len(t.steps)-1].chooses = true
}

func (t *trail) enqueue(m *module) {
	if m.isOpen() && !m.queued {
		m.queued = true
		heap.Push(&t.open, m)
	}
}

// next takes the first open module from the queue, or returns nil.
func (t *trail) next() *module {
	for len(t.open) > 0 {
		m := heap.Pop(&t.open).(*module)
		m.queued = false
		if m.isOpen() {
			return m
		}
	}
	return nil
}

func (t *trail) undoTo(level int) {
	for len(t.steps) > 0 && t.steps[len(t.steps)-1].level > level {
		last := t.steps[len(t.steps)-1]
		t.steps = t.steps[:len(t.steps)-1]
		last.domain = last.before
		last.steps = last.steps[:len(last.steps)-1]
		if last.chooses {
			last.chosen = none
			t.enqueue(last.module)
		}
	}
	t.level = level
	t.examined = min(t.examined, len(t.steps))
}

func (c *clause) register() *clause {
	for _, t := range c.terms {
		t.clauses = append(t.clauses, c)
	}
	return c
}

func (c *clause) isMoot() bool {
	return slices.ContainsFunc(c.terms, func(t term) bool { return !t.domain.meets(t.values) })
}

// apply makes a clause's last term false if all the others are true. It reports whether
// even that one is true.
func (t *trail) apply(c *clause) (broken bool) {
	var undecided *term
	for i := range c.terms {
		switch each := &c.terms[i]; {
		case each.domain.within(each.values):
		case undecided != nil || !each.domain.meets(each.values):
			return false
		default:
			undecided = each
		}
	}
	if undecided != nil {
		t.narrow(undecided.module, undecided.domain.without(undecided.values), c)
	}
	return undecided == nil
}

// applyAll stops at a clause that is broken, and returns it.
func (t *trail) applyAll(clauses []*clause) *clause {
	if i := slices.IndexFunc(clauses, t.apply); i >= 0 {
		return clauses[i]
	}
	return nil
}

// propagate draws all consequences, or returns a clause that is broken.
func (t *trail) propagate() *clause {
	for ; t.examined < len(t.steps); t.examined++ {
		last := t.steps[t.examined]
		if last.steps[len(last.steps)-1] != t.examined {
			continue // its later step stands for this one
		}
		if t.level == 0 { // what is false before any decision stays false
			last.clauses = slices.DeleteFunc(last.clauses, (*clause).isMoot)
		}
		// Learnt clauses come last, and say the most.
		for _, c := range slices.Backward(last.clauses) {
			if t.apply(c) {
				return c
			}
		}
	}
	return nil
}

// learn finds why a clause is broken, goes back to where that could first have been known,
// and applies it there. If nothing fits, it returns the proof instead.
func (t *trail) learn(broken *clause) (proof *clause) {
	for len(broken.terms) > 0 {
		latest, otherLevel := t.satisfier(broken)
		if otherLevel < latest.level {
			t.undoTo(otherLevel)
			t.apply(broken.register())
			return nil
		}
		broken = combine(broken, latest.cause, latest.module)
	}
	return broken
}

// satisfier returns the step that broke a clause, and the level at which its other terms were all true.
func (t *trail) satisfier(broken *clause) (latest step, otherLevel int) {
	last := none
	second := none
	for _, each := range broken.terms {
		at := each.steps[slices.IndexFunc(each.steps, func(i int) bool { return t.steps[i].after.within(each.values) })]
		second = max(second, min(last, at))
		last = max(last, at)
	}
	if second != none {
		otherLevel = t.steps[second].level
	}
	return t.steps[last], otherLevel
}

// queue is a heap of modules.
type queue []*module

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].compare(q[j]) < 0 }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(m any)        { *q = append(*q, m.(*module)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
