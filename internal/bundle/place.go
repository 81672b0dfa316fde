package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/blob"
	"github.com/outfit/outfit/internal/durable"
	"github.com/outfit/outfit/internal/project"
)

// placing is what an import does to a project's own files. It replaces or removes only
// what the last bundle put there and nobody has changed since.
type placing struct {
	root *os.Root
	// wanted are the bundle's files, and placed those of the last one.
	wanted, placed map[string]file

	remove, write []string
	// kept differ from the bundle's, and stay.
	kept []string
}

// sameContent lets a mode differ, as two checkouts' often do.
func (f file) sameContent(other file) bool { return f.Digest == other.Digest && f.Link == other.Link }

func (p *placing) plan() error {
	isOurs := func(name string, found file) bool {
		last, listed := p.placed[name]
		return listed && found.sameContent(last) || strings.HasPrefix(name, project.ImportedFolder+"/")
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(p.placed))) {
		next, stays := p.wanted[name]
		if found, _, err := describe(p.root.FS(), name); err == nil && isOurs(name, found) && (!stays && name != project.File || stays && next.isFolder() != found.isFolder()) {
			p.remove = append(p.remove, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.wanted)) {
		found, _, err := describe(p.root.FS(), name)
		switch next := p.wanted[name]; {
		case slices.ContainsFunc(p.kept, func(kept string) bool { return strings.HasPrefix(name, kept+"/") }):
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || slices.Contains(p.remove, name):
			p.write = append(p.write, name)
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		case found.sameContent(next) && (next.Mode == p.placed[name].Mode || !isOurs(name, found) || next.isFolder()):
		case isOurs(name, found):
			p.write = append(p.write, name)
		default:
			p.kept = append(p.kept, name)
		}
	}
	return nil
}

func (p *placing) carryOut(from blob.Folder) error {
	for _, name := range p.remove {
		if err := p.root.Remove(name); err != nil && !p.placed[name].isFolder() { // a folder stays if it holds anything else
			return err
		}
	}
	for _, name := range p.write {
		if err := p.place(name, from); err != nil {
			return fmt.Errorf("writing %s: %w", name, err)
		}
	}
	return nil
}

func (p *placing) place(name string, from blob.Folder) error {
	f, temp := p.wanted[name], path.Join(path.Dir(name), durable.TempPrefix+"bundle")
	if f.isFolder() {
		return cmp.Or(p.root.MkdirAll(name, 0o700), p.root.Chmod(name, f.Mode.FileMode().Perm()|0o700))
	}
	_ = p.root.Remove(temp) // a killed run may have left it
	if f.Link != "" {
		return cmp.Or(p.root.Symlink(f.Link, temp), p.root.Rename(temp, name))
	}
	to, err := p.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = from.Use(f.Digest, func(content io.Reader) error {
		_, err := io.Copy(to, content)
		return err
	})
	if err = cmp.Or(err, to.Chmod(f.Mode.FileMode().Perm()), to.Sync(), to.Close()); err != nil {
		return errors.Join(err, p.root.Remove(temp))
	}
	return p.root.Rename(temp, name)
}
