package osv

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/policy"
)

// Database is a set of records. Once filled, it is safe for concurrent use.
type Database struct {
	byPackage map[Key][]entry
	// byName finds the records that go by an id or have it as an alias.
	byName   map[string][]*identity
	releases map[string]bool
	dates    map[string]time.Time
}

type entry struct {
	record   *identity
	affected affected
}

// identity is what a record is called and how it rates its flaws.
type identity struct {
	names, cves []string
	rating      policy.Severity
}

// NewDatabase returns an empty database.
func NewDatabase() *Database {
	return &Database{map[Key][]entry{}, map[string][]*identity{}, map[string]bool{}, map[string]time.Time{}}
}

// Add takes in a record. A withdrawn one doesn't count, and one dated after now
// doesn't make its ecosystem look fresh.
func (db *Database) Add(record *Record, now time.Time) {
	if record.Withdrawn != "" {
		return
	}
	id := &identity{names: record.names(), rating: record.rating()}
	id.cves = cvesIn(id.names)
	for _, name := range id.names {
		db.byName[name] = append(db.byName[name], id)
	}
	for _, a := range record.Affected {
		key := KeyOf(a.Package.Ecosystem, a.Package.Name)
		db.byPackage[key] = append(db.byPackage[key], entry{id, a})
		db.releases[key.Ecosystem] = true
		if family := Family(key.Ecosystem); record.Modified.After(db.dates[family]) && !record.Modified.After(now) {
			db.dates[family] = record.Modified
		}
	}
}

// Empty reports whether no record is about any package.
func (db *Database) Empty() bool { return len(db.byPackage) == 0 }

// Covers reports whether any record is for the ecosystem, in that very release.
func (db *Database) Covers(ecosystem string) bool { return db.releases[KeyOf(ecosystem, "").Ecosystem] }

// Date returns when an ecosystem's records last changed, or zero.
func (db *Database) Date(ecosystem string) time.Time {
	return db.dates[strings.ToLower(Family(ecosystem))]
}

// Flaw is one flaw, however many records describe it.
type Flaw struct {
	// ID is the CVE, if there is one.
	ID       string
	Aliases  []string
	Fixed    string
	Severity policy.Severity
}

// Match returns the flaws of one version of a package, sorted by id. With an error
// they may be incomplete.
func (db *Database) Match(ecosystem, name, version string) ([]Flaw, error) {
	key := KeyOf(ecosystem, name)
	entries := db.byPackage[key]
	if family := Family(key.Ecosystem); family != key.Ecosystem {
		entries = slices.Concat(entries, db.byPackage[Key{family, key.Name}])
	}
	var firstErr error
	flaws := map[string]Flaw{}
	for _, e := range entries {
		o := &order{ecosystem: ecosystem}
		if hit, fixed := e.affected.affects(o, version); hit {
			for _, flaw := range db.flawsOf(e.record) {
				known := flaws[flaw.ID]
				flaws[flaw.ID] = Flaw{flaw.ID, distinct(append(flaw.Aliases, known.Aliases...)), o.later(known.Fixed, fixed), max(known.Severity, flaw.Severity)}
			}
		}
		if o.err != nil && firstErr == nil {
			firstErr = fmt.Errorf("%s: %w", e.record.names[0], o.err)
		}
	}
	return slices.SortedFunc(maps.Values(flaws), func(a, b Flaw) int { return strings.Compare(a.ID, b.ID) }), firstErr
}

// flawsOf splits a record into one flaw per CVE, so that waiving one of a bulletin's
// CVEs doesn't waive the rest.
func (db *Database) flawsOf(record *identity) []Flaw {
	names, ids := record.names, record.cves
	if len(ids) == 0 {
		names, _ = db.synonyms(names)
		if ids = cvesIn(names); len(ids) == 0 {
			ids = []string{slices.Min(names)}
		}
	}
	var flaws []Flaw
	for _, id := range ids {
		aliases, rating := db.synonyms([]string{id})
		for _, name := range names {
			if own, fits := db.ratingAs(name, id); fits {
				aliases, rating = append(aliases, name), max(rating, own)
			}
		}
		aliases = slices.DeleteFunc(distinct(aliases), func(name string) bool { return name == id })
		flaws = append(flaws, Flaw{ID: id, Aliases: aliases, Severity: max(rating, record.rating)})
	}
	return flaws
}

// ratingAs returns the rating of the record called name, unless name is known to mean
// another flaw than id.
func (db *Database) ratingAs(name, id string) (rating policy.Severity, fits bool) {
	for _, record := range db.byName[name] {
		if record.names[0] != name {
			continue
		}
		if len(record.cves) > 0 && !slices.Contains(record.cves, id) {
			return policy.Unrated, false
		}
		rating = max(rating, record.rating)
	}
	return rating, name == id || !isCVE(name)
}

// synonyms adds the names, and takes the highest rating, of the records that share one
// of names and describe a single flaw.
func (db *Database) synonyms(names []string) ([]string, policy.Severity) {
	all, rating := slices.Clone(names), policy.Unrated
	for _, name := range names {
		for _, other := range db.byName[name] {
			if len(other.cves) <= 1 {
				all, rating = append(all, other.names...), max(rating, other.rating)
			}
		}
	}
	return distinct(all), rating
}

func isCVE(name string) bool { return strings.HasPrefix(name, "CVE-") }

func cvesIn(names []string) []string {
	return distinct(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isCVE(name) }))
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
