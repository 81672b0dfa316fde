package parallel

import "sync"

// Slots is a semaphore.
type Slots chan struct{}

// Take waits for a free slot, and returns its release.
func (s Slots) Take() func() {
	s <- struct{}{}
	return func() { <-s }
}

// Locks has a lock for each key. Its zero value is ready for use.
type Locks[Key comparable] struct {
	mu    sync.Mutex
	locks map[Key]*sync.Mutex
}

// Take waits for sole use of key, and returns its release, which may be called twice.
func (l *Locks[Key]) Take(key Key) func() {
	l.mu.Lock()
	if l.locks == nil {
		l.locks = map[Key]*sync.Mutex{}
	}
	if l.locks[key] == nil {
		l.locks[key] = new(sync.Mutex)
	}
	lock := l.locks[key]
	l.mu.Unlock()
	lock.Lock()
	return sync.OnceFunc(lock.Unlock)
}

// Once makes the value for each key a single time. Its zero value is ready for use.
type Once[Key comparable, Value any] struct {
	mu   sync.Mutex
	made map[Key]func() (Value, error)
}

// Get returns what create returned when key was first asked for.
func (o *Once[Key, Value]) Get(key Key, create func() (Value, error)) (Value, error) {
	o.mu.Lock()
	if o.made == nil {
		o.made = map[Key]func() (Value, error){}
	}
	if o.made[key] == nil {
		o.made[key] = sync.OnceValues(create)
	}
	get := o.made[key]
	o.mu.Unlock()
	return get()
}

// Cache is Once, but keeps only successes. Its zero value is ready for use.
type Cache[Key comparable, Value any] struct {
	mu   sync.Mutex
	made map[Key]*attempt[Value]
}

type attempt[Value any] struct{ get func() (Value, error) }

// Get returns the value for key. Callers that wait for the same create share its failure; a later one tries again.
func (c *Cache[Key, Value]) Get(key Key, create func() (Value, error)) (Value, error) {
	c.mu.Lock()
	if c.made == nil {
		c.made = map[Key]*attempt[Value]{}
	}
	if c.made[key] == nil {
		c.made[key] = &attempt[Value]{sync.OnceValues(create)}
	}
	current := c.made[key]
	c.mu.Unlock()

	value, err := current.get()
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.made[key] == current {
			delete(c.made, key)
		}
	}
	return value, err
}
