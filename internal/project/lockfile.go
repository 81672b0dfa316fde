package project

import (
	"errors"
	"io/fs"
	"os"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/project/lockfile"
)

// ReadLock returns the project's lock, which is empty if there is no file.
func (p *Project) ReadLock() (lockfile.Lock, error) {
	data, err := readDocument(p.LockPath)
	if errors.Is(err, fs.ErrNotExist) {
		return lockfile.New(), nil
	} else if err != nil {
		return lockfile.Lock{}, err
	}
	return lockfile.Parse(LockFile, data)
}

// HasLock reports whether the project has a lock file.
func (p *Project) HasLock() bool {
	_, err := os.Stat(p.LockPath)
	return err == nil
}

// WriteLock replaces the project's lock.
func (p *Project) WriteLock(l lockfile.Lock) error {
	data, err := l.Encode()
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(p.LockPath, data, 0o644)
}
