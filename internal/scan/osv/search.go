package osv

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"
)

// anyPackage is the name by which a record means all of an ecosystem's packages.
const anyPackage = "*"

var errNoVersions = errors.New("it doesn't say which versions are affected")

// search answers one query from all sources. It keeps its first failure to read
// one, which voids the answer.
type search struct {
	sources []recordSource
	now     time.Time
	byName  map[string][]*identity
	// flaws is shared between searches, since every version of a package has the same records.
	flaws *lookupCache[*identity, Vulnerability]
	err   error
}

// hit is an entry whose ranges hold the installed version.
type hit struct {
	entry
	record *identity
	fixed  string
	// notAffected is why the entry doesn't apply all the same.
	notAffected string
}

func (s *search) match(q Query) answer {
	own := newOrder(q.Ecosystem, q.Version)
	mentions := s.mentionsOf(q)
	hits, faults := s.hitsAmong(mentions, own)
	flaws := map[string]Vulnerability{}
	hitsOf := map[string][]hit{}
	for _, h := range hits {
		h.notAffected = cmp.Or(h.whyHarmless(), s.streamMismatch(q, h, mentions, own))
		ofRecord, _ := s.flaws.get(h.record, func() ([]Vulnerability, error) {
			split := s.flawsOf(h.record)
			return split, s.err // a failure is kept in s.err, and its answer isn't cached
		})
		for _, flaw := range ofRecord {
			known := flaws[flaw.ID]
			flaw.Aliases = distinct(slices.Concat(flaw.Aliases, known.Aliases))
			flaw.Severity = max(flaw.Severity, known.Severity)
			flaws[flaw.ID] = flaw
			hitsOf[flaw.ID] = append(hitsOf[flaw.ID], h)
		}
	}
	var a answer
	for _, id := range slices.Sorted(maps.Keys(flaws)) {
		a.flaws = append(a.flaws, s.conclude(flaws[id], hitsOf[id], mentions, own))
	}
	if len(faults) > 0 {
		// The order of an index's records differs from build to build.
		slices.SortFunc(faults, func(a, b Fault) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Problem, b.Problem)) })
		a.err = faults
	}
	return a
}

func (s *search) hitsAmong(mentions []mention, own *order) (hits []hit, faults Faults) {
	semver := newOrder(semverEcosystem, own.installed)
	for _, m := range mentions {
		affected, fixed, err := m.affects(own, semver)
		if !affected && err == nil && m.givesVersions() {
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
		if affected {
			hits = append(hits, hit{entry: m.entry, record: record, fixed: fixed})
		}
	}
	return hits, faults
}

// mentionsOf returns the entries about a package, by either of its names.
func (s *search) mentionsOf(q Query) []mention {
	key := KeyOf(q.Ecosystem, q.Name)
	mentions := s.about(key)
	if q.OtherName == "" {
		return mentions
	}
	for _, m := range s.about(otherKey(key.Ecosystem, q.OtherName)) {
		if m.name != q.Name && m.name != anyPackage {
			mentions = append(mentions, m)
		}
	}
	return mentions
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
			for _, source := range s.sources {
				mentions, err := source.about(Key{ecosystem, name})
				if len(all) == 0 {
					all = slices.Clip(mentions) // the source may share them, so they are copied only to add more
				} else {
					all = append(all, mentions...)
				}
				s.err = cmp.Or(s.err, err)
			}
		}
	}
	return all
}

// recordOf returns nil for an entry that a newer copy of its record has replaced.
func (s *search) recordOf(m mention) *identity {
	record, err := m.record()
	s.err = cmp.Or(s.err, err)
	if err != nil || record.replacedIn(familyOf(m.ecosystem), s.named(record.ID), s.now) {
		return nil
	}
	return record
}

func (s *search) named(name string) []*identity {
	all, known := s.byName[name]
	if known {
		return all
	}
	for _, source := range s.sources {
		records, err := source.named(name)
		all = append(all, records...)
		s.err = cmp.Or(s.err, err)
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
