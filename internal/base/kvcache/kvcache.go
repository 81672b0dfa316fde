// Package kvcache remembers small facts, such as which repository holds a blob. Writes aren't synced:
// losing one costs some work again, or leaves something unpruned, and never admits an image.
package kvcache

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/base/atomicfile"
)

// Cache is a file with a line for each fact, in which the last line for a key counts.
// It is safe for concurrent use, by several processes too.
type Cache struct {
	path  string
	mu    sync.Mutex
	facts map[string]string
}

// Open reads the facts in path, passing over lines that a crash tore.
func Open(path string) (*Cache, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	c := &Cache{path: path, facts: map[string]string{}}
	for line := range bytes.Lines(data) {
		var fact [2]string
		if json.Unmarshal(line, &fact) == nil {
			c.facts[fact[0]] = fact[1]
		}
	}
	return c, nil
}

// Get returns a fact, or "".
func (c *Cache) Get(key string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.facts[key]
}

// Set records a fact. "" forgets it.
func (c *Cache) Set(key, value string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.facts[key] == value {
		return nil
	}
	c.facts[key] = value
	file, err := os.OpenFile(c.path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(line(key, value))
	return errors.Join(err, file.Close())
}

// line starts with its break, so that a torn line doesn't take the next one with it.
func line(key, value string) []byte {
	encoded, _ := json.Marshal([2]string{key, value}) // strings always encode
	return append([]byte("\n"), encoded...)
}

// Keys returns what follows prefix in each key that starts with it.
func (c *Cache) Keys(prefix string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var keys []string
	for key, value := range c.facts {
		if rest, found := strings.CutPrefix(key, prefix); found && value != "" {
			keys = append(keys, rest)
		}
	}
	return keys
}

// Retain writes the file afresh with only the wanted facts.
func (c *Cache) Retain(wanted func(key string) bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.facts, func(key, value string) bool { return value == "" || !wanted(key) })
	var data []byte
	for _, key := range slices.Sorted(maps.Keys(c.facts)) {
		data = append(data, line(key, c.facts[key])...)
	}
	return atomicfile.WriteFile(c.path, data, 0o600)
}
