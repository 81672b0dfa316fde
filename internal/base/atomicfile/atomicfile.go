// Package atomicfile writes files so that a crash leaves the old content or the new,
// never a mixture, and serialises writers with locks that end with their holder.
package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// TempPrefix starts the name of a file that is still being written.
const TempPrefix = ".outfit-tmp-"

// WriteFile replaces path with data.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return Write(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Write replaces path with what fill writes, unless fill fails.
func Write(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), TempPrefix)
	if err != nil {
		return err
	}
	return Commit(temp, path, func() error {
		if err := fill(temp); err != nil {
			return err
		}
		return temp.Chmod(mode)
	})
}

// Commit runs fill, then syncs temp and renames it to path. It closes temp, and on
// any failure removes it.
func Commit(temp *os.File, path string, fill func() error) error {
	err := fill()
	if err == nil {
		err = temp.Sync()
	}
	if closeErr := temp.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // the first error is the one to report
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// SyncFolder makes the creation, renaming and removal of a folder's entries durable.
func SyncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// RenameFolder syncs all that a folder holds, and then moves it to a path that must be free.
func RenameFolder(from, to string) error {
	err := filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return SyncFolder(path) // it syncs a file just as well
	})
	if err == nil {
		err = os.Rename(from, to)
	}
	if err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(to))
}
