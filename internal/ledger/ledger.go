package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/outfit/outfit/internal/durable"
	"github.com/outfit/outfit/internal/fault"
)

// The files in a node's state folder.
const (
	RecordFile  = "ledger.json"
	journalFile = "journal"
	lockFile    = "lock"
)

// Ledger is the record, open for changes by the one holder of the node's lock.
type Ledger struct {
	Record
	folder  string
	lock    io.Closer
	journal *os.File
	// broken keeps further lines from following one that may be torn.
	broken error
}

// Read returns the record in folder, with the journal of an unfinished run applied.
// It changes nothing.
func Read(folder string) (Record, error) {
	record := newRecord()
	path := filepath.Join(folder, RecordFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	} else if err != nil {
		return record, err
	}
	var format struct {
		Version int `json:"ledger"`
	}
	if json.Unmarshal(data, &format) == nil && format.Version != Version {
		return record, fault.Invalid.Errorf("%s has format %d, and this Outfit reads %d; upgrade Outfit", path, format.Version, Version)
	}
	if err := replay(&record, path, data); err != nil {
		return record, err
	}
	path = filepath.Join(folder, journalFile)
	if data, err = os.ReadFile(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return record, err
	}
	// A last line with no end was torn by a crash, before its change was made.
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		if err := replay(&record, path, line); err != nil {
			return record, err
		}
	}
	return record, nil
}

func replay(record *Record, path string, data []byte) error {
	var change Change
	err := json.Unmarshal(data, &change)
	for key, entry := range change.Entries {
		if err == nil && entry != nil && entry.Resource.Body == nil {
			err = fmt.Errorf("the entry %s has no resource", key)
		}
	}
	if err != nil {
		return fault.WithHint(fmt.Errorf("%s is damaged: %w", path, err),
			"restore it from a backup; without it Outfit can't tell what it made on this node")
	}
	record.apply(change)
	return nil
}

// Open takes the node's lock, which ends with this process, and returns its ledger.
func Open(folder string) (*Ledger, error) {
	lockPath := filepath.Join(folder, lockFile)
	lock, err := durable.TryLock(lockPath)
	if errors.Is(err, durable.ErrLocked) {
		return nil, fault.WithHint(errors.New("another apply is running on this node"),
			"wait for it; `fuser -v "+lockPath+"` on the node names its process")
	} else if err != nil {
		return nil, err
	}
	l := &Ledger{folder: folder, lock: lock}
	if l.Record, err = Read(folder); err == nil {
		err = l.compact()
	}
	if err == nil {
		l.journal, err = os.OpenFile(filepath.Join(folder, journalFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	}
	if err == nil {
		err = durable.SyncFolder(folder)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return l, nil
}

// Write makes a change durable and then applies it. The ledger keeps change's values,
// so the caller must not modify them afterwards.
func (l *Ledger) Write(change Change) error {
	line, err := json.Marshal(change)
	if err != nil || l.broken != nil {
		return cmp.Or(err, l.broken)
	}
	if _, l.broken = l.journal.Write(append(line, '\n')); l.broken == nil {
		l.broken = l.journal.Sync()
	}
	if l.broken == nil {
		l.apply(change)
	}
	return l.broken
}

// compact folds the journal into the record. A crash in between is harmless, because
// applying a journal twice gives the same record.
func (l *Ledger) compact() error {
	data, err := json.MarshalIndent(l.Record, "", " ")
	if err != nil {
		return err
	}
	if err := durable.WriteFile(filepath.Join(l.folder, RecordFile), data, 0o600); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(l.folder, journalFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Close folds the journal into the record and releases the lock.
func (l *Ledger) Close() error {
	return errors.Join(l.journal.Close(), l.compact(), l.lock.Close())
}
