package osv

import "sync"

// maxCached bounds what one look-up table holds, in entries or records.
const maxCached = 1 << 15

// cachedSource spares an index the reads that other versions of the same package have made.
type cachedSource struct {
	recordSource
	mentions lookupCache[Key, mention]
	records  lookupCache[string, *identity]
}

func (r *cachedSource) about(key Key) ([]mention, error) {
	return r.mentions.get(key, func() ([]mention, error) {
		mentions, err := r.recordSource.about(key)
		for i := range mentions {
			mentions[i].record = sync.OnceValues(mentions[i].record)
		}
		return mentions, err
	})
}

func (r *cachedSource) named(name string) ([]*identity, error) {
	return r.records.get(name, func() ([]*identity, error) { return r.recordSource.named(name) })
}

// lookupCache starts afresh when it is full. Callers must not change what it returns.
type lookupCache[K comparable, V mention | *identity | Vulnerability] struct {
	mu    sync.RWMutex
	known map[K][]V
	size  int
}

func (r *lookupCache[K, V]) get(key K, read func() ([]V, error)) ([]V, error) {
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
	r.size += 1 + len(values)
	if r.known == nil || r.size > maxCached {
		r.known = map[K][]V{}
		r.size = 1 + len(values)
	}
	r.known[key] = values
	return values, nil
}
