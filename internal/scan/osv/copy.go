package osv

import (
	"crypto/sha256"
	"time"
)

// Each calls visit with every record of the index.
func (x *Index) Each(visit func(*Record) error) error {
	for offset := recordsStart; offset < x.recordsEnd; {
		var (
			r       Record
			entries int64
			err     error
		)
		offset, err = x.read(offset, func(d *decoder) { r.identity, entries = *d.identity(), d.number() })
		for ; entries > 0 && err == nil; entries-- {
			offset, err = x.read(offset, func(d *decoder) {
				d.number()
				r.entries = append(r.entries, d.entry())
			})
		}
		if err == nil {
			err = visit(&r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Sum is a hash of all that an index keeps of the record.
func (r *Record) Sum() [sha256.Size]byte {
	content := encoder(nil).identity(&r.identity)
	for _, e := range r.entries {
		content = content.entry(e)
	}
	return sha256.Sum256(content)
}

// EachCurrent is Each without repeats, and without what newer copies have replaced.
func (x *Index) EachCurrent(now time.Time, visit func(*Record) error) error {
	seen := map[[16]byte]struct{}{}
	return x.Each(func(r *Record) error {
		others, err := x.named(r.ID)
		if err != nil || r.replaced(others, now) {
			return err
		}
		if len(others) > 1 {
			sum := r.Sum()
			if _, repeated := seen[[16]byte(sum[:])]; repeated {
				return nil
			}
			seen[[16]byte(sum[:])] = struct{}{}
		}
		return visit(r)
	})
}
