package treecopy

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/pkg/xattr"
	"golang.org/x/sys/unix"
)

// spareBytes are left free on the disk, for all else that runs there.
const spareBytes = 64 << 20

// ErrNoRoom means that the copy would fill the disk.
var ErrNoRoom = errors.New("its disk has no room for the data")

// Clear empties the tree, for a first pass.
func (t Tree) Clear() error {
	root, err := os.OpenRoot(t.Folder)
	if err != nil {
		return err
	}
	defer root.Close()
	if t.Only != "" {
		// The file itself stays, since its mark goes by its inode.
		return withFile(root, t.Only, os.O_WRONLY|os.O_TRUNC, func(*os.File) error { return nil })
	}
	return t.clear(root, ".")
}

func (t Tree) clear(root *os.Root, folder string) error {
	listing, err := root.Open(folder)
	if err != nil {
		return err
	}
	defer listing.Close()
	entries, err := listing.ReadDir(0)
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		isSkipped := t.Skip(path.Join(t.Folder, name))
		if entry.IsDir() {
			err = errors.Join(err, t.clear(root, name))
			_ = root.Remove(name) // it stays if it has a skipped file, or is a mount point
		} else if !isSkipped {
			err = errors.Join(err, root.Remove(name))
		}
	}
	return err
}

// Apply makes the changes of one batch. Nothing in it can reach outside the tree.
func (t Tree) Apply(batch []byte) error {
	var changes []change
	if err := gob.NewDecoder(bytes.NewReader(batch)).Decode(&changes); err != nil {
		return err
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(t.Folder, &disk); err != nil {
		return err
	}
	if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < spareBytes+uint64(len(batch)) { //nolint:gosec // a size is positive
		return ErrNoRoom
	}
	root, err := os.OpenRoot(t.Folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, c := range changes {
		if t.Only != "" {
			c.Path = t.Only // the file may have another name here
		}
		if t.Only != "" && (c.Action == makeSymlink || c.Action == makeHardLink) {
			return fmt.Errorf("%s is a link, and not a file", c.Path)
		}
		if err := c.apply(root); err != nil {
			return fmt.Errorf("%s: %w", c.Path, err)
		}
	}
	return nil
}

// Sync returns once the tree is on disk.
func (t Tree) Sync() error {
	folder, err := os.Open(t.Folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	return syncFileSystem(folder)
}

func (c change) apply(root *os.Root) error {
	switch c.Action {
	case remove:
		return root.RemoveAll(c.Path)
	case makeFolder:
		return root.MkdirAll(c.Path, 0o700)
	case makeFile:
		return withFile(root, c.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(*os.File) error { return nil })
	case makeHardLink:
		return root.Link(c.Target, c.Path)
	case makeSymlink:
		if err := root.Symlink(c.Target, c.Path); err != nil {
			return err
		}
		return root.Lchown(c.Path, c.UID, c.GID)
	case makeSpecial:
		return c.makeSpecial(root)
	case write:
		return withFile(root, c.Path, os.O_WRONLY, func(file *os.File) error {
			_, err := file.WriteAt(c.Data, c.Offset)
			return err
		})
	case finish:
		return c.finish(root)
	default:
		return errors.New("the change is unknown")
	}
}

// withFile refuses a device, through which a write would leave the tree.
func withFile(root *os.Root, name string, flags int, use func(*os.File) error) error {
	if info, err := root.Lstat(name); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return errors.New("it is neither a file nor a folder")
	}
	file, err := root.OpenFile(name, flags, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

func (c change) makeSpecial(root *os.Root) error {
	err := withFile(root, path.Dir(c.Path), os.O_RDONLY, func(folder *os.File) error {
		return makeNode(folder, path.Base(c.Path), c.Mode, c.Device)
	})
	if err != nil {
		return err
	}
	return errors.Join(root.Lchown(c.Path, c.UID, c.GID), root.Chmod(c.Path, fs.FileMode(c.Mode).Perm()), root.Chtimes(c.Path, c.Modified, c.Modified))
}

// finish sets the owner before the rest, since that clears capabilities and the setuid bit.
func (c change) finish(root *os.Root) error {
	isFile := c.Mode&unix.S_IFMT == unix.S_IFREG
	flags := os.O_RDONLY
	if isFile {
		flags = os.O_WRONLY
	}
	err := withFile(root, c.Path, flags, func(file *os.File) error {
		if isFile {
			if err := file.Truncate(c.Size); err != nil {
				return err
			}
		}
		if err := file.Chown(c.UID, c.GID); err != nil {
			return err
		}
		if err := setXattrs(file, c.Xattrs); err != nil {
			return err
		}
		return unix.Fchmod(int(file.Fd()), c.Mode&^unix.S_IFMT)
	})
	if err != nil {
		return err
	}
	return root.Chtimes(c.Path, c.Modified, c.Modified)
}

// setXattrs also removes the others, such as an ACL that the file got from its folder.
func setXattrs(file *os.File, wanted map[string][]byte) error {
	present, err := readXattrs(file)
	if err != nil {
		return err
	}
	for name := range present {
		if _, stays := wanted[name]; !stays {
			err = errors.Join(err, xattr.FRemove(file, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		err = errors.Join(err, xattr.FSet(file, name, wanted[name]))
	}
	return err
}
