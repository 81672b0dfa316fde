package advisory

import (
	"context"
	"time"

	"github.com/outfit/outfit/internal/osv"
)

// Sources are local advisories that are read into memory.
type Sources struct{ paths []string }

// At returns the advisories in the given folders and files. It reads nothing yet.
func At(paths []string) *Sources { return &Sources{paths} }

// Load returns the records as they are now.
func (s *Sources) Load(now time.Time) (*osv.Database, error) {
	if len(s.paths) == 0 {
		return nil, errNone
	}
	db := osv.NewDatabase()
	in := &intake{now: now, add: func(record *osv.Record) error {
		db.Add(record, now)
		return nil
	}}
	for _, path := range s.paths {
		listed, err := list(path)
		if err == nil {
			_, err = in.files(context.Background(), listed.files)
		}
		if err != nil {
			return nil, err
		}
	}
	return db, nil
}
