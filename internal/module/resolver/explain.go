package resolver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
)

// mostSentences keeps the two ends of a long chain, which are where it can be changed.
const mostSentences = 40

// UnsatisfiableError says that no set of versions fits.
type UnsatisfiableError struct {
	// Sentences are the facts that together leave no way, from the project's requirements down.
	Sentences []string
}

// Kind makes it exit as invalid input.
func (*UnsatisfiableError) Kind() fault.Kind { return fault.Invalid }

func (e *UnsatisfiableError) Error() string {
	shown := e.Sentences
	if left := len(shown) - mostSentences; left > 1 {
		shown = slices.Concat(shown[:mostSentences/2],
			[]string{fmt.Sprintf("(%d more follow in between)", left)}, shown[len(shown)-mostSentences/2:])
	}
	return "no set of versions fits:\n  " + strings.Join(shown, "\n  ")
}

// statement is one fact about some versions of a module, or about the project.
type statement struct {
	versions set
	// on is the module that is needed, if any.
	on    *module
	about *clause
}

// explanation groups a proof's statements by the module that makes them, which is nil for the project.
type explanation struct {
	statements map[*module][]*statement
	sentences  []string
}

func (s *search) explain(facts []*clause, obstacle string) error {
	t := explanation{statements: group(facts)}
	t.describeNeeds(nil)
	for _, m := range slices.SortedFunc(maps.Keys(t.statements), (*module).compare) {
		t.describeNeeds(m)
	}
	for _, fact := range facts {
		if fact.unsupported != nil {
			t.sentences = append(t.sentences, s.lackOfSupport(fact.unsupported)...)
		}
	}
	for _, clashes := range s.clashes(facts) {
		if c := clashes[0]; !c.kept.holds.meets(c.lost.holds) {
			t.sentences = append(t.sentences, fmt.Sprintf("no version of %s is both %s and %s",
				c.kept.on.name, c.lost.Constraint, c.kept.Constraint))
		}
	}
	said := map[string]bool{"": true}
	return &UnsatisfiableError{slices.DeleteFunc(append(t.sentences, obstacle), func(sentence string) (repeated bool) {
		repeated = said[sentence]
		said[sentence] = true
		return repeated
	})}
}

// group joins the facts that differ only in their author's version.
func group(facts []*clause) map[*module][]*statement {
	statements := map[*module][]*statement{}
	same := map[overrideKey]*statement{}
	for _, fact := range facts {
		var author candidate
		var key overrideKey
		made := &statement{about: fact}
		switch {
		case fact.need != nil:
			author = candidate{fact.need.by, fact.need.at}
			key = fact.need.key()
			made.on = fact.need.on
		case fact.unusable != nil:
			author = *fact.unusable
			key = overrideKey{by: fact.unusable.name, constraint: fact.unusable.reason()}
		default:
			continue
		}
		if same[key] == nil {
			same[key] = made
			statements[author.module] = append(statements[author.module], made)
			if author.module != nil {
				made.versions = author.only()
			}
		}
		if author.module != nil {
			same[key].versions.add(author.at)
		}
	}
	return statements
}

func (c candidate) reason() string { return c.releases[c.at].unusable }

// describeNeeds says what an author needs, each time followed by what that needs in turn.
func (t *explanation) describeNeeds(author *module) {
	statements := t.statements[author]
	delete(t.statements, author)
	slices.SortFunc(statements, func(a, b *statement) int {
		return cmp.Or(cmp.Compare(first(b.versions.falling()), first(a.versions.falling())),
			cmp.Compare(a.predicate(), b.predicate()))
	})
	for _, s := range statements {
		subject := Requirement{}.Author()
		if author != nil {
			subject = author.name + " " + author.spans(s.versions)
		}
		if s.versions.count() > 1 {
			subject = "each of " + subject
		}
		t.sentences = append(t.sentences, subject+" "+s.predicate())
		if s.on != nil {
			t.describeNeeds(s.on)
		}
	}
}

func (s *statement) predicate() string {
	need := s.about.need
	if need == nil {
		return s.about.unusable.reason()
	}
	needs := "needs " + need.subject()
	m := need.on
	switch {
	case m.Repository == "":
		return needs + ", but no repository has a module of that name"
	case len(m.Versions) == 0:
		return fmt.Sprintf("%s, but %s has no version of it", needs, m.Repository)
	case need.holds.isEmpty():
		return fmt.Sprintf("%s, but %s has only %s", needs, m.Repository, m.spans(m.anything.without(m.absent)))
	default:
		return fmt.Sprintf("%s, which can be %s", needs, m.spans(need.holds))
	}
}

func (r *requirement) subject() string {
	return strings.TrimSuffix(r.on.name+" "+r.Constraint.String(), " *")
}

func (s *search) lackOfSupport(d *deadEnd) (sentences []string) {
	if s.Strategy != Strict {
		return []string{fmt.Sprintf("%s %s would be a prerelease, which no constraint names and allow_prerelease doesn't allow",
			d.name, d.spans(d.values))}
	}
	for _, need := range d.ranges {
		sentences = append(sentences, fmt.Sprintf("strategy strict would have to choose from %s %s, which %s needs",
			need.on.name, need.Constraint, need.Author()))
	}
	slices.Sort(sentences)
	return append(sentences, "it takes only locked or exact versions, so give each of those exactly under `modules`")
}

// spans writes versions that follow each other as "1.0.0 to 1.4.0".
func (m *module) spans(versions set) string {
	var spans []string
	for all := slices.Collect(versions.rising()); len(all) > 0; {
		length := 1
		for length < len(all) && all[length] == all[0]+length {
			length++
		}
		if span := m.Versions[all[0]].String(); length > 2 {
			spans = append(spans, span+" to "+m.Versions[all[length-1]].String())
			all = all[length:]
		} else {
			spans = append(spans, span)
			all = all[1:]
		}
	}
	return text.Some(spans)
}
