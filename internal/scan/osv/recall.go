package osv

import "sync"

// maxRecalled bounds what one look-up table holds, in entries or records.
const maxRecalled = 1 << 15

// recalling spares an index the reads that other versions of the same package have made.
type recalling struct {
	shelf
	mentions recall[Key, mention]
	records  recall[string, *identity]
}

func (r *recalling) about(key Key) ([]mention, error) {
	return r.mentions.get(key, func() ([]mention, error) {
		mentions, err := r.shelf.about(key)
		for i := range mentions {
			mentions[i].record = sync.OnceValues(mentions[i].record)
		}
		return mentions, err
	})
}

func (r *recalling) named(name string) ([]*identity, error) {
	return r.records.get(name, func() ([]*identity, error) { return r.shelf.named(name) })
}

// recall starts afresh when it is full. Callers must not change what it returns.
type recall[K comparable, V mention | *identity] struct {
	mu    sync.RWMutex
	known map[K][]V
	size  int
}

func (r *recall[K, V]) get(key K, read func() ([]V, error)) ([]V, error) {
	r.mu.RLock()
	values, known := r.known[key]
	r.mu.RUnlock()
	if known {
		return values, nil
	}
	values, err := read()
	if err != nil {
		return values, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size += 1 + len(values); r.known == nil || r.size > maxRecalled {
		r.known, r.size = map[K][]V{}, 1+len(values)
	}
	r.known[key] = values
	return values, nil
}
