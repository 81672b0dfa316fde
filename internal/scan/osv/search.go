package osv

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

// anyPackage is the name by which a record means all of an ecosystem's packages.
const anyPackage = "*"

var errNoVersions = errors.New("it doesn't say which versions are affected")

// search answers one question from all shelves. It keeps its first failure to read
// one, which voids the answer.
type search struct {
	shelves []shelf
	now     time.Time
	byName  map[string][]*identity
	err     error
}

func (s *search) match(q question) answer {
	own, semver := newOrder(q.ecosystem, q.version), newOrder(semverEcosystem, q.version)
	mentions := s.about(KeyOf(q.ecosystem, q.name))
	flaws := map[string]Flaw{}
	var faults Faults
	for _, m := range mentions {
		hit, fixed, err := m.affects(own, semver)
		if !hit && err == nil && m.givesVersions() {
			continue
		}
		record := s.recordOf(m)
		if record == nil {
			continue
		}
		if !m.givesVersions() && !s.givesVersions(record.ID, mentions) {
			err = errNoVersions
		}
		if err != nil {
			faults = append(faults, Fault{record.ID, record.names[1:], err.Error()})
		}
		if !hit {
			continue
		}
		for _, flaw := range s.flawsOf(record) {
			known := flaws[flaw.ID]
			flaws[flaw.ID] = Flaw{flaw.ID, distinct(append(flaw.Aliases, known.Aliases...)), own.later(known.Fixed, fixed), max(known.Severity, flaw.Severity, m.priority)}
		}
	}
	a := answer{flaws: slices.SortedFunc(maps.Values(flaws), func(a, b Flaw) int { return strings.Compare(a.ID, b.ID) })}
	if len(faults) > 0 {
		// The order of an index's records differs from build to build.
		slices.SortFunc(faults, func(a, b Fault) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Problem, b.Problem)) })
		a.err = faults
	}
	return a
}

func (e entry) givesVersions() bool { return len(e.ranges)+len(e.versions) > 0 }

// givesVersions allows for a record that has a package's commits in one entry and its
// versions in another.
func (s *search) givesVersions(id string, mentions []mention) bool {
	return slices.ContainsFunc(mentions, func(m mention) bool {
		record := s.recordOf(m)
		return record != nil && record.ID == id && m.givesVersions()
	})
}

// about takes in the entries for every release and for every package.
func (s *search) about(key Key) []mention {
	var all []mention
	for _, ecosystem := range distinct([]string{key.Ecosystem, Family(key.Ecosystem)}) {
		for _, name := range distinct([]string{key.Name, anyPackage}) {
			for _, shelf := range s.shelves {
				mentions, err := shelf.about(Key{ecosystem, name})
				all, s.err = append(all, mentions...), cmp.Or(s.err, err)
			}
		}
	}
	return all
}

// recordOf returns nil for an entry that a newer copy of its record has replaced.
func (s *search) recordOf(m mention) *identity {
	record, err := m.record()
	if s.err = cmp.Or(s.err, err); err != nil || record.replacedIn(familyOf(m.ecosystem), s.named(record.ID), s.now) {
		return nil
	}
	return record
}

func (s *search) named(name string) []*identity {
	all, known := s.byName[name]
	if known {
		return all
	}
	for _, shelf := range s.shelves {
		records, err := shelf.named(name)
		all, s.err = append(all, records...), cmp.Or(s.err, err)
	}
	s.byName[name] = all
	return all
}

// current is named, less the records that were withdrawn or replaced.
func (s *search) current(name string) []*identity {
	return slices.DeleteFunc(slices.Clone(s.named(name)), func(r *identity) bool {
		return r.withdrawn || r.replaced(s.named(r.ID), s.now)
	})
}
