package osv

import (
	"slices"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
)

// maxAnswers bounds the memory of a process that runs for months.
const maxAnswers = 1 << 17

// shelf is somewhere that records are kept.
type shelf interface {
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
	shelves []shelf
	now     time.Time

	coverage func() coverage

	mu      sync.RWMutex
	answers map[question]answer
	err     error
}

type question struct{ ecosystem, name, version string }

type answer struct {
	flaws []Flaw
	err   error
}

// NewDatabase returns an empty database.
func NewDatabase() *Database { return Combine(nil, nil, time.Time{}) }

// Combine returns the records of indexes, which hold what holdings say, as they stand
// at now. It reads nothing yet.
func Combine(indexes []*Index, holdings []Holding, now time.Time) *Database {
	db := &Database{now: now, answers: map[question]answer{}, coverage: sync.OnceValue(func() coverage { return coverageOf(holdings) })}
	for _, index := range indexes {
		db.shelves = append(db.shelves, &recalling{shelf: index})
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

// Flaw is one flaw, however many records describe it.
type Flaw struct {
	// ID is the CVE, if there is one.
	ID       string
	Aliases  []string
	Fixed    string
	Severity policy.Severity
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

// Match returns the flaws of one version of a package, sorted by id. With an error, which is
// Faults or else Err, they may be incomplete. They are the caller's to change.
func (db *Database) Match(ecosystem, name, version string) ([]Flaw, error) {
	q := question{ecosystem, name, version}
	db.mu.RLock()
	a, known := db.answers[q]
	err := db.err
	db.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	if !known {
		a = db.work(q)
	}
	flaws := slices.Clone(a.flaws)
	for i := range flaws {
		flaws[i].Aliases = slices.Clone(flaws[i].Aliases)
	}
	return flaws, a.err
}

func (db *Database) work(q question) answer {
	s := &search{shelves: db.shelves, now: db.now, byName: map[string][]*identity{}}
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
