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
	l.sums.save() // before the first build there was no folder for them
	present, err := list(ctx, folder, nil, readSums(sumsFile))
	if err != nil {
		return err
	}
	defer present.sums.save()
	lacking, err := present.removeAllBut(l.entries)
	if err != nil {
		return err
	}
	for _, e := range l.entries {
		if !lacking[e] {
			continue
		}
		file := filepath.Join(folder, e.name)
		if err := errors.Join(ctx.Err(), l.write(e, file)); err != nil {
			return err
		}
		if e.mode.IsRegular() {
			present.sums.wrote(file, e.content)
		}
	}
	return nil
}

// removeAllBut returns those of the wanted entries that the folder then lacks.
func (l Listing) removeAllBut(wanted []entry) (lacking map[entry]bool, _ error) {
	lacking = map[entry]bool{}
	for _, e := range wanted {
		lacking[e] = true
	}
	removed := map[string]bool{}
	for _, e := range l.entries {
		if lacking[e] && !removed[filepath.Dir(e.name)] {
			delete(lacking, e)
			continue
		}
		removed[e.name] = true
		if err := os.RemoveAll(filepath.Join(l.folder, e.name)); err != nil {
			return nil, err
		}
	}
	return lacking, nil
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
