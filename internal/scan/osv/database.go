package osv

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
)

// maxAnswers bounds the memory of a process that runs for months.
const maxAnswers = 1 << 17

// recordSource is somewhere that records are kept.
type recordSource interface {
	// about returns what records say of a package.
	about(Key) ([]mention, error)
	// named returns the records that go by an id or have it as an alias.
	named(name string) ([]*identity, error)
}

// mention is an entry and the way to its record, which is read only if it matters.
type mention struct {
	entry
	record func() (*identity, error)
}

// Database is a set of records. It is safe for concurrent use.
type Database struct {
	sources []recordSource
	now     time.Time

	coverage func() coverage
	flaws    lookupCache[*identity, Vulnerability]

	mu      sync.RWMutex
	answers map[Query]answer
	err     error
}

type answer struct {
	flaws []Vulnerability
	err   error
}

// NewDatabase returns an empty database.
func NewDatabase() *Database { return Combine(nil, nil, time.Time{}) }

// Combine returns the records of indexes, which hold what summaries say, as they stand
// at now. It reads nothing yet.
func Combine(indexes []*Index, summaries []Summary, now time.Time) *Database {
	db := &Database{now: now, answers: map[Query]answer{}, coverage: sync.OnceValue(func() coverage { return coverageOf(summaries) })}
	for _, index := range indexes {
		db.sources = append(db.sources, &cachedSource{recordSource: index})
	}
	return db
}

// Empty reports whether no record is about any package.
func (db *Database) Empty() bool { return len(db.coverage().releases) == 0 }

// Covers reports whether any record is for the ecosystem, in that very release.
func (db *Database) Covers(ecosystem string) bool {
	_, covered := db.coverage().releases[KeyOf(ecosystem, "").Ecosystem]
	return covered
}

// Date returns how recent an ecosystem's records are, or zero.
func (db *Database) Date(ecosystem string) time.Time {
	if date, covered := db.coverage().releases[KeyOf(ecosystem, "").Ecosystem]; covered {
		return date
	}
	return db.coverage().families[familyOf(ecosystem)]
}

// LackingSince returns how recent the knowledge is that an ecosystem has no records: the date
// of its other releases, or else the newest of any.
func (db *Database) LackingSince(ecosystem string) (date time.Time) {
	families := db.coverage().families
	if date, known := families[familyOf(ecosystem)]; known {
		return date
	}
	for _, other := range families {
		if other.After(date) {
			date = other
		}
	}
	return date
}

// Err returns the first failure to read an index. After one, no answer is complete.
func (db *Database) Err() error {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.err
}

// Query is an installed package.
type Query struct {
	Ecosystem, Name, Version string
	// OtherName, if set, also finds the entries that list it as a binary package of their source, and NuGet's in any letter case.
	OtherName string
	// Stream is the RPM module stream that the package is from, such as nodejs:20.
	Stream string
}

// Vulnerability is one vulnerability, however many records describe it.
type Vulnerability struct {
	// ID is the CVE, if there is one.
	ID       string
	Aliases  []string
	Fixed    string
	Severity policy.Severity
	// Subscription is what one needs to get the fix, if that isn't public.
	Subscription string
	// NotAffected is why no record of the flaw applies to the package, though its version is in their ranges.
	NotAffected string
	// Imports, if there are any, confine the flaw to Go programs that have one of them. They must not be changed.
	Imports []GoImport
}

// Faults are the records that name a package, and of which it can't be told whether they
// cover its version. They are sorted.
type Faults []Fault

// Fault is one such record.
type Fault struct {
	ID      string
	Aliases []string
	Problem string
}

func (f Faults) Error() string { return f[0].ID + ": " + f[0].Problem }

// Find returns the flaws of one version of a package, sorted by id. With an error, which is
// Faults or else Err, they may be incomplete. They are the caller's to change.
func (db *Database) Find(q Query) ([]Vulnerability, error) {
	db.mu.RLock()
	a, known := db.answers[q]
	err := db.err
	db.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	if !known {
		a = db.compute(q)
	}
	flaws := slices.Clone(a.flaws)
	for i := range flaws {
		flaws[i].Aliases = slices.Clone(flaws[i].Aliases)
	}
	return flaws, a.err
}

// Knows reports whether any record is about the package, in whatever version. A failure to read is left in Err.
func (db *Database) Knows(q Query) bool {
	s := &search{sources: db.sources}
	known := len(s.mentionsOf(q)) > 0
	db.mu.Lock()
	defer db.mu.Unlock()
	db.err = cmp.Or(db.err, s.err)
	return known
}

// Names reports whether any record goes by an id, or has it as an alias.
func (db *Database) Names(id string) (bool, error) {
	s := &search{sources: db.sources, byName: map[string][]*identity{}}
	records := s.named(id)
	return len(records) > 0, s.err
}

func (db *Database) compute(q Query) answer {
	s := &search{sources: db.sources, now: db.now, byName: map[string][]*identity{}, flaws: &db.flaws}
	a := s.match(q)
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.err == nil {
		db.err = s.err
	}
	if db.err != nil {
		return answer{err: db.err}
	}
	if len(db.answers) >= maxAnswers {
		clear(db.answers)
	}
	db.answers[q] = a
	return a
}
