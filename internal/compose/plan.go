// Package compose turns a recipe into layers and a configuration. The same inputs give
// the same bytes, on any machine at any time.
package compose

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/spec"
)

// Locate finds a copy entry's file: the file system that holds it and its name there.
type Locate func(written string) (fs.FS, string)

// Layer is the members of one layer, sorted by path.
type Layer struct {
	// Purpose goes into the image's history.
	Purpose string
	members []member
}

type member struct {
	header tar.Header
	files  fs.FS
	name   string
}

type planner struct {
	platform image.Platform
	// placed is the header of every path so far, by absolute path.
	placed map[string]tar.Header
	layer  map[string]member
}

// Plan makes a layer of each copy entry, and one of the links.
func Plan(recipe spec.Recipe, platform image.Platform, locate Locate) ([]Layer, error) {
	p := &planner{platform: platform, placed: map[string]tar.Header{}, layer: map[string]member{}}
	var layers []Layer
	for _, entry := range recipe.Copy {
		files, name := locate(entry.File)
		if err := p.copy(entry, files, name); err != nil {
			var faults document.Faults
			faults.Addf(entry.Source.Where("file"), "copying %s: %v", entry.File, err)
			return nil, faults.Err()
		}
		layers = append(layers, p.finish("copy "+string(entry.Dest)))
	}
	for _, link := range slices.Sorted(maps.Keys(recipe.Links)) {
		header := tar.Header{Typeflag: tar.TypeSymlink, Linkname: string(recipe.Links[link]), Mode: 0o777}
		if err := p.place(string(link), member{header: header}); err != nil {
			return nil, fault.Invalid.Errorf("the link %s: %w", link, err)
		}
	}
	if len(recipe.Links) > 0 {
		layers = append(layers, p.finish("links"))
	}
	return layers, nil
}

func (p *planner) finish(purpose string) Layer {
	layer := Layer{purpose, slices.SortedFunc(maps.Values(p.layer), func(a, b member) int {
		return cmp.Compare(a.header.Name, b.header.Name)
	})}
	clear(p.layer)
	return layer
}

func (p *planner) copy(entry spec.Copy, files fs.FS, root string) error {
	return fs.WalkDir(files, root, func(name string, found fs.DirEntry, err error) error {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && name == root {
			return pathErr.Err
		} else if err != nil {
			return err
		}
		if path.Base(name) == spec.CacheFolder {
			return fmt.Errorf("it holds the store, %s, which would make a new image each time; name a folder within it", name)
		}
		m, err := describe(files, name, found)
		if err != nil {
			return err
		}
		m.header.Uid, m.header.Gid = entry.Owner, entry.Group
		if entry.Mode != nil && m.files != nil {
			m.header.Mode = int64(*entry.Mode)
		}
		// In a tree, libraries for other platforms are common and harmless.
		if m.files != nil && (name == root || m.header.Mode&0o111 != 0) {
			if err := checkArchitecture(files, name, p.platform); err != nil {
				return err
			}
		}
		if dest := destination(entry, root, name, found.IsDir()); dest != "/" {
			return p.place(dest, m)
		}
		return nil
	})
}

func destination(entry spec.Copy, root, name string, isFolder bool) string {
	switch {
	case name == root && !isFolder && entry.IntoFolder():
		return path.Join(string(entry.Dest), path.Base(root))
	case root == ".":
		return path.Join(string(entry.Dest), name)
	default:
		return path.Join(string(entry.Dest), strings.TrimPrefix(name, root))
	}
}

// describe keeps only the executable bit of a mode. That is all that git keeps, and
// the rest depends on the umask of whoever checked the file out.
func describe(files fs.FS, name string, found fs.DirEntry) (member, error) {
	info, err := found.Info()
	if err != nil {
		return member{}, err
	}
	switch {
	case info.IsDir():
		return member{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}}, nil
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := fs.ReadLink(files, name)
		return member{header: tar.Header{Typeflag: tar.TypeSymlink, Linkname: target, Mode: 0o777}}, err
	case info.Mode().IsRegular():
		header := tar.Header{Typeflag: tar.TypeReg, Size: info.Size(), Mode: 0o644}
		if info.Mode()&0o100 != 0 {
			header.Mode = 0o755
		}
		return member{header, files, name}, nil
	default:
		return member{}, fmt.Errorf("%s is not a file, folder or link", name)
	}
}

// place adds a member and its parents. A parent that an earlier layer made is repeated
// as it was, or an overlay would reset its mode and owner.
func (p *planner) place(dest string, m member) error {
	if dest == "/" || strings.Contains(dest, "/.wh.") {
		return fmt.Errorf("%s can't be a file's path in an image", dest)
	}
	if earlier, taken := p.placed[dest]; taken && earlier.Typeflag == tar.TypeDir && m.header.Typeflag != tar.TypeDir {
		return fmt.Errorf("%s is already a folder in the image; name a path within it", dest)
	}
	for parent := path.Dir(dest); parent != "/"; parent = path.Dir(parent) {
		header, placed := p.placed[parent]
		if !placed {
			header = tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
		} else if header.Typeflag != tar.TypeDir {
			return fmt.Errorf("%s lies under %s, which is not a folder in the image", dest, parent)
		}
		p.set(parent, member{header: header})
	}
	p.set(dest, m)
	return nil
}

func (p *planner) set(dest string, m member) {
	m.header.Name = dest[1:]
	if m.header.Typeflag == tar.TypeDir {
		m.header.Name += "/"
	}
	p.placed[dest], p.layer[dest] = m.header, m
}
