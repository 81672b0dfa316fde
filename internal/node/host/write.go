package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// tempName is the same for every try at one path, so a killed run's leftover is
// cleared by the next.
func tempName(name string) string {
	return atomicfile.TempPrefix + digest.FromString(name).Encoded()[:16]
}

// replace has create make a new entry beside p, and then renames that over p.
func (h Host) replace(p resource.Path, create func(folder *os.Root, temp string) error) error {
	return h.inParent(p, func(folder *os.Root, name string) error {
		temp := tempName(name)
		err := removeIfPresent(folder, temp)
		if err == nil {
			err = create(folder, temp)
		}
		if err == nil {
			err = folder.Rename(temp, name)
		}
		if err != nil {
			_ = folder.Remove(temp) // the first error is the one to report
			return err
		}
		return sync(folder)
	})
}

// WriteFile puts a file at p in one step, with its owner and mode already set.
func (h Host) WriteFile(p resource.Path, content io.Reader, mode resource.Mode, owner machine.Owner) error {
	return h.WriteFileWith(p, content, FileMetadata{Mode: mode, Owner: owner})
}

// WriteFileWith is WriteFile with extended attributes too.
func (h Host) WriteFileWith(p resource.Path, content io.Reader, metadata FileMetadata) error {
	return h.replace(p, func(folder *os.Root, temp string) error {
		file, err := folder.OpenFile(temp, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if err == nil {
			err = metadata.applyTo(file)
		}
		return errors.Join(err, file.Close())
	})
}

// WriteLink puts a symbolic link at p in one step.
func (h Host) WriteLink(p resource.Path, target string, owner machine.Owner) error {
	return h.replace(p, func(folder *os.Root, temp string) error {
		if err := folder.Symlink(target, temp); err != nil {
			return err
		}
		return folder.Lchown(temp, owner.UID, owner.GID)
	})
}

// Link gives the file at p a second name, at a real path on the same file system.
func (h Host) Link(p resource.Path, to string) error {
	return h.inParent(p, func(folder *os.Root, name string) error {
		handle, err := folder.Open(".")
		if err != nil {
			return err
		}
		defer handle.Close()
		return unix.Linkat(int(handle.Fd()), name, unix.AT_FDCWD, to, 0)
	})
}

// MakeFolder puts a folder at p in one step, whatever the umask.
func (h Host) MakeFolder(p resource.Path, mode resource.Mode, owner machine.Owner) error {
	return h.replace(p, func(folder *os.Root, temp string) error {
		if err := folder.Mkdir(temp, 0o700); err != nil {
			return err
		}
		return setFolderAttributes(folder, temp, &mode, owner)
	})
}

// SetFolder changes the folder at p, or that a link there leads to. A nil mode is kept.
func (h Host) SetFolder(p resource.Path, mode *resource.Mode, owner machine.Owner) error {
	return h.inParent(p+"/.", func(folder *os.Root, _ string) error {
		return setFolderAttributes(folder, ".", mode, owner)
	})
}

// SetFile changes the regular file at p in place.
func (h Host) SetFile(p resource.Path, mode resource.Mode, owner machine.Owner) error {
	return h.openRegular(p, func(file *os.File) error { return setAttributes(file, &mode, owner) })
}

func setFolderAttributes(parent *os.Root, name string, mode *resource.Mode, owner machine.Owner) error {
	folder, err := parent.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(setAttributes(folder, mode, owner), folder.Close())
}

// setAttributes changes the owner first, because that clears the set-id bits.
func setAttributes(file *os.File, mode *resource.Mode, owner machine.Owner) error {
	var err error
	if owner != machine.Unchanged {
		err = file.Chown(owner.UID, owner.GID)
	}
	if err == nil && mode != nil {
		err = file.Chmod(mode.FileMode())
	}
	if err != nil {
		return err
	}
	return file.Sync()
}

// Remove removes the file, link or empty folder at p, and reports whether p is now free.
func (h Host) Remove(p resource.Path) (bool, error) {
	err := h.inParent(p, func(folder *os.Root, name string) error {
		if err := errors.Join(removeIfPresent(folder, tempName(name)), removeIfPresent(folder, name)); err != nil {
			return err
		}
		return sync(folder)
	})
	switch {
	case errors.Is(err, syscall.ENOTEMPTY), errors.Is(err, syscall.EEXIST), errors.Is(err, syscall.EBUSY):
		return false, nil
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	default:
		return err == nil, err
	}
}

func removeIfPresent(folder *os.Root, name string) error {
	if err := folder.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func sync(folder *os.Root) error {
	handle, err := folder.Open(".")
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}
