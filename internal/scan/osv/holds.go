package osv

import (
	"slices"
	"time"
)

// Holds reports whether the index has the record with this id, as modified at that time or later.
func (x *Index) Holds(id string, modified time.Time) (bool, error) {
	records, err := x.named(id)
	return slices.ContainsFunc(records, func(r *identity) bool { return r.ID == id && !r.Modified.Before(modified) }), err
}
