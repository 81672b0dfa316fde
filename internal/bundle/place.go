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

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/project"
)

// Placement is what an import does to a project's own files. It replaces or removes only
// what is as the last bundle had it.
type Placement struct {
	Written []string `json:"written"`
	Removed []string `json:"removed"`
	// Kept differ from the bundle's, and stay.
	Kept []string `json:"kept"`
}

type placer struct {
	Placement
	root *os.Root
	// wanted are the bundle's files, and placed those of the last one.
	wanted, placed map[string]file
	// removed are the names that will be free by the time that anything is written there.
	removed map[string]bool
}

// sameContent lets a mode differ, as two checkouts' often do.
func (f file) sameContent(other file) bool { return f.Digest == other.Digest && f.Link == other.Link }

func isImported(name string) bool { return strings.HasPrefix(name, project.ImportedFolder+"/") }

func (p *placer) isOurs(name string, found file) bool {
	last, listed := p.placed[name]
	return listed && found.sameContent(last) || isImported(name)
}

func (p *placer) plan() error {
	p.planRemovals()
	for _, name := range slices.Sorted(maps.Keys(p.wanted)) {
		found, _, err := describe(p.root.FS(), name)
		next := p.wanted[name]
		switch {
		case slices.ContainsFunc(p.Kept, func(kept string) bool { return strings.HasPrefix(name, kept+"/") }):
			// The site has something else in its folder's place.
		case errors.Is(err, fs.ErrNotExist) || p.removed[name] || p.removed[path.Dir(name)]:
			p.Written = append(p.Written, name)
			p.removed[name] = true
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		case found.sameContent(next) && (next.Mode == p.placed[name].Mode || !p.isOurs(name, found) || next.isFolder()):
			// It is up to date.
		case p.isOurs(name, found) && found.isFolder() == next.isFolder():
			p.Written = append(p.Written, name)
		default:
			p.Kept = append(p.Kept, name)
		}
	}
	return nil
}

// planRemovals goes from the leaves up. A site with a project file of its own may still use
// what the bundle no longer names, so there files are removed only from the trees that the bundle still has.
func (p *placer) planRemovals() {
	own, _, err := describe(p.root.FS(), project.File)
	follows := err != nil || p.isOurs(project.File, own) || own.sameContent(p.wanted[project.File])
	p.removed = map[string]bool{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(p.placed))) {
		found, _, err := describe(p.root.FS(), name)
		next, stays := p.wanted[name]
		switch {
		case err != nil || !p.isOurs(name, found) || name == project.File || stays && next.isFolder() == found.isFolder():
			// It is gone already, has been edited, or is still wanted.
		case !follows && !isImported(name) && !p.isInTree(name):
			// The site's own project file may name it.
		case !found.isFolder() || p.willBeEmpty(name):
			p.Removed = append(p.Removed, name)
			p.removed[name] = true
		}
	}
}

func (p *placer) willBeEmpty(folder string) bool {
	inside, _ := fs.ReadDir(p.root.FS(), folder) // removing it reports why it can't be read
	return !slices.ContainsFunc(inside, func(e fs.DirEntry) bool { return !p.removed[path.Join(folder, e.Name())] })
}

func (p *placer) isInTree(name string) bool {
	return name != "." && (p.wanted[name].Tree || p.isInTree(path.Dir(name)))
}

// shown leaves out folders and the cache.
func (p *placer) shown() Placement {
	among := func(names []string, files map[string]file) []string {
		return slices.DeleteFunc(append([]string{}, names...), func(name string) bool { return files[name].isFolder() || isImported(name) })
	}
	return Placement{among(p.Written, p.wanted), among(p.Removed, p.placed), append([]string{}, p.Kept...)}
}

func (p *placer) apply(from blob.Folder) error {
	for _, name := range p.Removed {
		if err := p.root.Remove(name); err != nil {
			return err
		}
	}
	for _, name := range p.Written {
		if err := p.place(name, from); err != nil {
			return fmt.Errorf("writing %s: %w", name, err)
		}
	}
	return nil
}

func (p *placer) place(name string, from blob.Folder) error {
	f := p.wanted[name]
	temp := path.Join(path.Dir(name), atomicfile.TempPrefix+"bundle")
	if f.isFolder() {
		return cmp.Or(p.root.MkdirAll(name, 0o700), p.root.Chmod(name, f.Mode.FileMode().Perm()|0o700))
	}
	discard := func() { _ = p.root.Remove(temp) } // there is none unless a run failed or was killed
	discard()
	defer discard()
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
		return err
	}
	return p.root.Rename(temp, name)
}
