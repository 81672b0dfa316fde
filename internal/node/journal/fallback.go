package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/plan"
)

const (
	fallbackFile = "fallback.json"
	copyFile     = "state.json"
)

// Fallback is what a node goes back to if the release in hand fails.
type Fallback struct {
	Release   Release        `json:"release"`
	AppliedAt time.Time      `json:"applied_at,omitzero"`
	Applied   []plan.Applied `json:"applied"`
	// Held are the images that had been used by then.
	Held []digest.Digest `json:"held,omitempty"`
	// Settled means that a revert has begun, and has worked the modules in Kept into Applied.
	Settled bool     `json:"settled,omitempty"`
	Kept    []string `json:"kept,omitempty"`
	// Spared are those of Kept that Outfit has asked for since.
	Spared []string `json:"spared,omitempty"`
	// Turn is the node's place in the order, while it waits between two waves of a revert.
	Turn int `json:"turn,omitempty"`
}

// Copy is a node's part of outfit.state/, by the files' names there.
type Copy struct {
	Fingerprint digest.Digest              `json:"fingerprint"`
	Files       map[string]json.RawMessage `json:"files"`
}

// stored is a file beside the ledger, whose version it shares.
type stored[T Fallback | Copy] struct {
	Version int `json:"ledger"`
	Content T   `json:"content"`
}

func store[T Fallback | Copy](folder, name string, content T) error {
	data, err := json.Marshal(stored[T]{Version, content})
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(filepath.Join(folder, name), data, 0o600)
}

func load[T Fallback | Copy](folder, name string) (T, error) {
	var file stored[T]
	path := filepath.Join(folder, name)
	data, err := os.ReadFile(path)
	if err != nil {
		return file.Content, err
	}
	if err := checkVersion(path, data); err != nil {
		return file.Content, err
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return file.Content, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return file.Content, nil
}

func checkVersion(path string, data []byte) error {
	var format struct {
		Version int `json:"ledger"`
	}
	readable := json.Unmarshal(data, &format) == nil // if not, the caller says how it is damaged
	switch {
	case !readable || format.Version >= 1 && format.Version <= Version:
		return nil
	case format.Version > Version:
		return fault.Invalid.Errorf("%s has format %d, and this Outfit reads %d; upgrade Outfit", path, format.Version, Version)
	default:
		return fault.Invalid.Errorf("%s is damaged: its key \"ledger\" is missing, or names no format that this Outfit reads; "+
			"restore it from a backup", path)
	}
}

// AsFallback returns the node as it is now, to fall back to later.
func (r *Record) AsFallback() Fallback {
	present := Fallback{Release: r.Current(), AppliedAt: r.AppliedAt, Applied: r.Applied()}
	for id, image := range r.Images {
		if image.Used {
			present.Held = append(present.Held, id)
		}
	}
	return present
}

// Fallback reads what SetFallback wrote.
func (l *Ledger) Fallback() (Fallback, error) {
	fallback, err := load[Fallback](l.folder, fallbackFile)
	if err != nil {
		return fallback, err
	}
	for i, applied := range fallback.Applied {
		if applied.Resource.Body == nil {
			return fallback, fmt.Errorf("%s has an entry with no resource", filepath.Join(l.folder, fallbackFile))
		}
		fallback.Applied[i].Role = roleOrInferred(applied.Role, applied.Resource)
	}
	return fallback, nil
}

// RevertTurn returns the Turn of a node's fallback, without the lock. It is 0 if that can't be read.
func RevertTurn(folder string) int {
	fallback, _ := load[Fallback](folder, fallbackFile)
	return fallback.Turn
}

// SetFallback comes before the journal says that a release is open.
func (l *Ledger) SetFallback(fallback Fallback) error { return store(l.folder, fallbackFile, fallback) }

// DropFallback is for a release that no node will take back.
func (l *Ledger) DropFallback() error { return remove(l.folder, fallbackFile) }

// ReadCopy returns an error that is fs.ErrNotExist if the node has none.
func ReadCopy(folder string) (Copy, error) { return load[Copy](folder, copyFile) }

// SetCopy replaces the node's copy of the state.
func (l *Ledger) SetCopy(next Copy) error {
	if err := store(l.folder, copyFile, next); err != nil {
		return err
	}
	return l.Write(Change{Copy: next.Fingerprint})
}

func remove(folder, name string) error {
	if err := os.Remove(filepath.Join(folder, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
