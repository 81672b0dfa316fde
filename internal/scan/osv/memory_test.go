package osv

// memory is a shelf with no encoding or hashing, for indexes to be compared with.
type memory struct {
	byPackage map[Key][]mention
	byName    map[string][]*identity
}

func (m memory) about(key Key) ([]mention, error)       { return m.byPackage[key], nil }
func (m memory) named(name string) ([]*identity, error) { return m.byName[name], nil }

func inMemory(records ...*Record) *Database {
	m := memory{map[Key][]mention{}, map[string][]*identity{}}
	var tally Tally
	for _, r := range records {
		for _, name := range distinct(r.names) {
			m.byName[name] = append(m.byName[name], &r.identity)
		}
		for _, e := range r.entries {
			for _, key := range e.keys() {
				m.byPackage[key] = append(m.byPackage[key], mention{e, func() (*identity, error) { return &r.identity, nil }})
			}
		}
		tally.Add(r, now)
	}
	db := Combine(nil, tally.Summaries(), now)
	db.sources = []recordSource{m}
	return db
}
