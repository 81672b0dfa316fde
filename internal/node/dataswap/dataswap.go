// Package dataswap exchanges the data in a folder for other data, and can take that back after a kill at any point.
// It moves the folder's entries, since the folder itself may be a mount point.
package dataswap

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/node/treecopy"
)

// OwnPrefix begins the names of the folders that a swap may keep inside the live one. It never moves those.
const OwnPrefix = ".outfit-"

// Place is three folders of one file system.
type Place struct {
	Live string `json:"live"`
	// Staged has the new data, and Aside gets the present.
	Staged string `json:"staged"`
	Aside  string `json:"aside"`
	// AsideVolume is the engine's name for Aside, if that is a volume.
	AsideVolume string `json:"aside_volume,omitempty"`
	// Only is set if the data is the one file with that name.
	Only string `json:"only,omitempty"`
}

// A swap is SetAside and then Fill. To take it back, call Unfill if Fill may have begun, and then PutBack. The
// caller records durably that Fill begins, and that Unfill has ended. Each of the four can be run again.

// SetAside moves the present data out of the way.
func (p Place) SetAside() error { return p.move(p.Live, p.Aside) }

// Fill moves the new data in.
func (p Place) Fill() error {
	return errors.Join(p.move(p.Staged, p.Live), p.copyAttributes(p.Staged, p.Live))
}

// Unfill moves the new data out again, with whatever has been written beside it.
func (p Place) Unfill() error {
	if err := os.MkdirAll(p.Staged, 0o700); err != nil {
		return err
	}
	return p.move(p.Live, p.Staged)
}

// PutBack moves the data that was set aside in again.
func (p Place) PutBack() error {
	return errors.Join(p.move(p.Aside, p.Live), p.copyAttributes(p.Aside, p.Live))
}

// Prepare comes before the swap is recorded. It leaves the live folder's owner and mode with Aside.
func (p Place) Prepare() error { return p.copyAttributes(p.Live, p.Aside) }

func (p Place) move(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, OwnPrefix) || p.Only != "" && name != p.Only {
			continue
		}
		// What is in the way was written by a program that a boot started amid the swap.
		if err := os.RemoveAll(filepath.Join(to, name)); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return treecopy.Tree{Folder: to}.Sync()
}

func (p Place) copyAttributes(from, to string) error {
	if p.Only != "" {
		return nil
	}
	return CopyAttributes(from, to)
}

// CopyAttributes gives a folder the owner and the mode of another.
func CopyAttributes(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	uid, gid := ownerOf(info)
	return errors.Join(os.Chown(to, uid, gid), os.Chmod(to, info.Mode()))
}

func ownerOf(info fs.FileInfo) (uid, gid int) {
	stat, _ := info.Sys().(*syscall.Stat_t) // it is that on every system with an agent
	return int(stat.Uid), int(stat.Gid)
}

// CanMove reports whether entries can be renamed from one folder into another. Two mounts of one disk don't allow that.
func CanMove(from, to string) bool {
	probe, err := os.MkdirTemp(from, OwnPrefix)
	if err != nil {
		return false
	}
	moved := filepath.Join(to, filepath.Base(probe))
	err = os.Rename(probe, moved)
	_ = os.Remove(probe) // only one of the two is there
	_ = os.Remove(moved)
	return err == nil
}

// CopyEntry gives one folder a file, link or empty folder of another, at the same path below it, with its owner and
// mode. It follows no link out of either, since containers write both.
func CopyEntry(from, to, name string) error {
	source, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer target.Close()
	info, err := source.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := target.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if err := copyContent(source, target, name, info.Mode()); err != nil {
		return err
	}
	uid, gid := ownerOf(info)
	if err := target.Lchown(name, uid, gid); err != nil || info.Mode().Type() == fs.ModeSymlink {
		return err
	}
	return target.Chmod(name, info.Mode())
}

func copyContent(source, target *os.Root, name string, mode fs.FileMode) error {
	if mode.IsDir() {
		return target.MkdirAll(name, 0o700)
	}
	if err := target.RemoveAll(name); err != nil {
		return err
	}
	if mode.Type() == fs.ModeSymlink {
		link, err := source.Readlink(name)
		if err != nil {
			return err
		}
		return target.Symlink(link, name)
	}
	content, err := source.Open(name)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := target.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.ReadFrom(content)
	return errors.Join(err, file.Close())
}
