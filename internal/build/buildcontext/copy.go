package buildcontext

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
)

// CopyTo makes a folder hold just what is listed, and writes only what it lacks. sumsFile is as in Read, for that folder.
// A file that is written gets the present time, since BuildKit takes one of the same size and time to be unchanged.
func (l Listing) CopyTo(ctx context.Context, folder, sumsFile string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil { //nolint:gosec // a bind mount shows this mode; the folder above is private
		return err
	}
	present, err := Read(ctx, folder, nil, sumsFile)
	if err != nil {
		return err
	}
	lacking := map[entry]bool{}
	for _, e := range l.entries {
		lacking[e] = true
	}
	for _, e := range present.entries {
		if _, err := os.Lstat(filepath.Join(folder, e.name)); err == nil && lacking[e] {
			delete(lacking, e)
		} else if err := os.RemoveAll(filepath.Join(folder, e.name)); err != nil {
			return err
		}
	}
	for _, e := range l.entries {
		if !lacking[e] {
			continue
		}
		if err := errors.Join(ctx.Err(), l.write(e, filepath.Join(folder, e.name))); err != nil {
			return err
		}
	}
	return nil
}

func (l Listing) write(e entry, to string) (err error) {
	switch {
	case e.mode == fs.ModeSymlink:
		return os.Symlink(e.content, to)
	case e.mode.IsDir():
		err = os.Mkdir(to, ownerAll)
	default:
		err = l.copyFile(e, to)
	}
	if err != nil {
		return err
	}
	return os.Chmod(to, e.mode)
}

func (l Listing) copyFile(e entry, to string) error {
	source, err := os.Open(filepath.Join(l.folder, e.name))
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	id, err := digest.FromReader(io.TeeReader(source, copied))
	if err == nil && id.Encoded() != e.content {
		err = fmt.Errorf("%s changed while it was being read; run the command again", source.Name())
	}
	return errors.Join(err, copied.Close())
}
