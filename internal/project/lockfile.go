package project

import (
	"errors"
	"io/fs"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/project/lockfile"
)

// ReadLock returns the project's lock, which is empty if there is no file.
func (p *Project) ReadLock() (lockfile.Lock, error) {
	if p.holdsLockBack() && p.overriding.lock != nil {
		return *p.overriding.lock, nil
	}
	data, err := readDocument(p.LockPath)
	if errors.Is(err, fs.ErrNotExist) {
		return lockfile.New(), nil
	} else if err != nil {
		return lockfile.Lock{}, err
	}
	return lockfile.Parse(LockFile, data)
}

// LockedDigests returns the digests that a lock pins, by the images' names. A composed image has none.
func (p *Project) LockedDigests(lock lockfile.Lock) map[string]digest.Digest {
	digests := map[string]digest.Digest{}
	for name, origin := range p.origins(lock) {
		if pinned := lock.Images[origin].Digest; pinned != "" {
			digests[name] = pinned
		}
	}
	return digests
}

// origins returns the name in a lock of each image, also of those that only the lock still has.
func (p *Project) origins(lock lockfile.Lock) map[string]string {
	origins := map[string]string{}
	for name := range lock.Images {
		origins[name] = name
	}
	for _, image := range p.Images() {
		origins[image.Name] = image.Origin
	}
	return origins
}

// HasLock reports whether the project has a lock file.
func (p *Project) HasLock() bool {
	_, err := os.Stat(p.LockPath)
	return err == nil
}

// WriteLock replaces the project's lock.
func (p *Project) WriteLock(l lockfile.Lock) error {
	if p.holdsLockBack() {
		p.overriding.lock = &l
		return nil
	}
	data, err := l.Encode()
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(p.LockPath, data, 0o644)
}
