package project

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/outfit/outfit/internal/base/atomicfile"
)

// ReplaceSpec gives outfit.yaml new content atomically, unless it no longer has what was read from it.
func (l Layout) ReplaceSpec(read, edited []byte) (err error) {
	if err := MakeCache(l.Cache); err != nil {
		return err
	}
	lock, err := atomicfile.Lock(filepath.Join(l.Cache, "edit.lock"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()

	// Write to a symbolic link's target, so that the link stays one.
	path, err := filepath.EvalSymlinks(l.SpecPath)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	current, err := readDocument(path)
	if err != nil {
		return err
	}
	if !bytes.Equal(current, read) {
		return fmt.Errorf("%s has changed meanwhile, so nothing was written; run the command again", File)
	}
	if err := atomicfile.WriteFile(path, edited, info.Mode().Perm()); err != nil {
		return err
	}
	// Under sudo the file would otherwise become root's. Only root may give a file away.
	if owner, known := info.Sys().(*syscall.Stat_t); known && os.Geteuid() == 0 {
		return os.Chown(path, int(owner.Uid), int(owner.Gid))
	}
	return nil
}
