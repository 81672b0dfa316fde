package journal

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

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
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
	if err := checkVersion(path, data); err != nil {
		return record, err
	}
	if err := replay(&record, path, data); err != nil {
		return record, err
	}
	path = filepath.Join(folder, journalFile)
	data, err = os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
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

// HasJournal reports whether a run has the ledger in folder open, or was killed before it closed it.
func HasJournal(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, journalFile))
	return err == nil
}

// Stamp changes whenever the record in folder does, and costs no reading.
func Stamp(folder string) (stamp string) {
	for _, name := range []string{RecordFile, journalFile} {
		if info, err := os.Stat(filepath.Join(folder, name)); err == nil {
			stamp += fmt.Sprintln(name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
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
func Open(folder, purpose string) (*Ledger, error) {
	lock, err := atomicfile.TryLock(filepath.Join(folder, lockFile))
	if errors.Is(err, atomicfile.ErrLocked) {
		if holder := HolderOf(folder); holder.Purpose != ByTimer {
			return nil, fault.WithHint(ErrHeld, fmt.Sprintf("wait for it; the process %d on the node holds the lock", holder.PID))
		}
		return nil, fault.WithHint(ErrHeld, "wait for it: the node is reverting a release that was never confirmed")
	} else if err != nil {
		return nil, err
	}
	atomicfile.Sweep(folder)
	l := &Ledger{folder: folder, lock: lock}
	err = writeHolder(folder, purpose)
	if err == nil {
		l.Record, err = Read(folder)
	}
	if err == nil {
		err = l.startJournal()
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return l, nil
}

func (l *Ledger) startJournal() error {
	if err := l.compact(); err != nil {
		return err
	}
	journal, err := os.OpenFile(filepath.Join(l.folder, journalFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_ = l.journal.Close() // there was none, or it was broken
	l.journal = journal
	l.broken = atomicfile.SyncFolder(l.folder)
	return l.broken
}

// ReopenIfBroken starts a new journal if a write to this one has failed.
func (l *Ledger) ReopenIfBroken() error {
	if l.broken == nil {
		return nil
	}
	return l.startJournal()
}

// Write makes a change durable and then applies it. The ledger keeps change's values,
// so the caller must not modify them afterwards.
func (l *Ledger) Write(change Change) error {
	line, err := json.Marshal(change)
	if err != nil || l.broken != nil {
		return cmp.Or(err, l.broken)
	}
	_, l.broken = l.journal.Write(append(line, '\n'))
	if l.broken == nil {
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
	if err := atomicfile.WriteFile(filepath.Join(l.folder, RecordFile), data, 0o600); err != nil {
		return err
	}
	return remove(l.folder, journalFile)
}

// Close folds the journal into the record and releases the lock.
func (l *Ledger) Close() error {
	return errors.Join(l.journal.Close(), l.compact(), l.lock.Close())
}
