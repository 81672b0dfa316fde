package host

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pkg/xattr"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

const sharedMode resource.Mode = 0o644

// ReplaceText changes the text of one of the machine's own files, at a real path, and nothing else of it.
// That takes one step, unless the file is itself a mount.
func ReplaceText(path, text string) error {
	metadata := FileMetadata{Mode: sharedMode, Owner: machine.Unchanged}
	if info, err := os.Stat(path); err == nil {
		metadata.Mode = resource.ModeOf(info.Mode())
		if CanChangeOwners() {
			metadata.Owner = ownerOf(info)
		}
		path, err = filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
		present := Xattrs{}
		if err := readXattrs(present, path, xattr.List, xattr.Get); err != nil && !isBeyondReach(err) {
			return err
		}
		metadata.Xattrs = present.ForNewContent()
	}
	// The temporary name is always the same, so that one which a killed agent left is removed here.
	tempPath := filepath.Join(filepath.Dir(path), tempName(filepath.Base(path)))
	_ = os.Remove(tempPath)
	temp, err := os.OpenFile(tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = atomicfile.Commit(temp, path, func() error {
			_, err := io.WriteString(temp, text)
			return errors.Join(err, metadata.applyTo(temp))
		})
	}
	if IsMounted(err) {
		return OverwriteText(path, text, metadata.Mode)
	}
	return err
}

// IsMounted reports whether a file couldn't be replaced because it is a mount.
func IsMounted(err error) bool { return errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EROFS) }

// OverwriteText changes a file in place. The file is never empty in between.
func OverwriteText(path, text string, mode resource.Mode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err == nil {
		err = errors.Join(file.Truncate(int64(len(text))), file.Chmod(mode.FileMode()), file.Sync())
	}
	return errors.Join(err, file.Close())
}
