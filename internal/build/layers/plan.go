// Package layers turns a recipe into layers and a configuration. The same inputs give
// the same bytes, on any machine at any time.
package layers

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project/spec"
)

const (
	setUserID  = 0o4000
	setGroupID = 0o2000
)

// Layer is the members of one layer, sorted by path.
type Layer struct {
	// Purpose goes into the image's history.
	Purpose string
	// Dest is where a copy has landed, once links are followed.
	Dest string
	// Donated has the path that each of a donor's files goes to.
	Donated map[layer.Origin]string
	members []item
	// alone means that it holds one file that was named by itself.
	alone bool
}

// Planner stacks layers on a base.
type Planner struct {
	base *layer.Tree
	// Guarded reports the paths that say which packages the base has, and so may not change.
	Guarded func(name string) bool
	// placed is the header of every path that a layer has had so far. No link is on the way to one.
	placed map[string]tar.Header
	layer  map[string]item
}

// NewPlanner takes nil for scratch.
func NewPlanner(base *layer.Tree) *Planner {
	if base == nil {
		base, _ = layer.Merge(nil) // only an entry can be wrong
	}
	return &Planner{base: base, placed: map[string]tar.Header{}, layer: map[string]item{}, Guarded: func(string) bool { return false }}
}

// Copy plans a copy entry's layer.
func (p *Planner) Copy(entry spec.Copy, set FileSet) (Layer, error) {
	root := string(entry.Dest)
	alone := set.items[0].header.Typeflag != tar.TypeDir
	if alone && entry.IntoFolder() {
		root = path.Join(root, set.name)
	}
	var landed string
	for _, member := range set.items {
		member.header = withStated(member.header, entry)
		at, err := p.place(path.Join(root, member.path), member)
		if err != nil {
			return Layer{}, err
		}
		landed = cmp.Or(landed, at)
	}
	current := p.finish("copy " + string(entry.Dest))
	for _, member := range current.members {
		if member.header.Typeflag != tar.TypeSymlink {
			continue
		}
		if _, err := p.follow("/" + member.header.Name); errors.Is(err, layer.ErrLinkLoop) {
			return Layer{}, err
		}
	}
	current.Dest = landed
	current.alone = alone
	return current, nil
}

func withStated(header tar.Header, entry spec.Copy) tar.Header {
	// What ran as someone else must not come to run as root.
	if header.Uid != 0 && entry.Owner == 0 {
		header.Mode &^= setUserID
	}
	if header.Gid != 0 && entry.Group == 0 {
		header.Mode &^= setGroupID
	}
	if header.Typeflag == tar.TypeReg && entry.Mode != nil {
		header.Mode = int64(*entry.Mode)
	}
	header.Uid = entry.Owner
	header.Gid = entry.Group
	return header
}

// Link plans the layer of the links. If it fails, it returns the link that was wrong.
func (p *Planner) Link(links map[resource.Location]resource.LinkTarget) (Layer, resource.Location, error) {
	names := slices.Sorted(maps.Keys(links))
	for _, name := range names {
		if _, err := p.place(string(name), item{header: tar.Header{Typeflag: tar.TypeSymlink, Linkname: string(links[name]), Mode: 0o777}}); err != nil {
			return Layer{}, name, err
		}
	}
	for _, name := range names {
		if _, err := p.follow(string(name)); errors.Is(err, layer.ErrLinkLoop) {
			return Layer{}, name, err
		}
	}
	return p.finish("links"), "", nil
}

// Dangles reports whether a link leads to nothing, other than what a running container is given.
func (p *Planner) Dangles(name resource.Location) bool {
	target, err := p.follow(string(name))
	top, _, _ := strings.Cut(strings.TrimPrefix(target, "/"), "/")
	_, exists := p.at(target)
	return err != nil || !exists && !slices.Contains([]string{"dev", "proc", "run", "sys"}, top)
}

func (p *Planner) finish(purpose string) Layer {
	byName := func(a, b item) int { return cmp.Compare(a.header.Name, b.header.Name) }
	layer := Layer{Purpose: purpose, Donated: map[layer.Origin]string{}, members: slices.SortedFunc(maps.Values(p.layer), byName)}
	clear(p.layer)
	for i := range layer.members {
		switch m := &layer.members[i]; {
		case m.origin == nil:
		case layer.Donated[*m.origin] == "":
			layer.Donated[*m.origin] = "/" + m.header.Name
		default:
			m.header.Typeflag = tar.TypeLink
			m.header.Linkname = layer.Donated[*m.origin][1:]
			m.header.Size = 0
			m.Content = Content{}
		}
	}
	return layer
}

// at returns what is at a path with no link on the way to it.
func (p *Planner) at(name string) (header tar.Header, exists bool) {
	header, exists = p.placed[name]
	if exists {
		return header, true
	}
	if node := p.base.Lookup(name); node != nil {
		return headerOf(node), true
	}
	return header, false
}

// follow returns where a path leads once all its links are followed. Nothing need be there.
func (p *Planner) follow(name string) (string, error) {
	return layer.Follow(name, func(step, rest string) (string, bool, error) {
		header, exists := p.at(step)
		isLink := exists && header.Typeflag == tar.TypeSymlink
		if exists && !isLink && header.Typeflag != tar.TypeDir && strings.Trim(rest, "/") != "" {
			return "", false, fmt.Errorf("%s lies under %s, which is not a folder in the image", name, step)
		}
		return header.Linkname, isLink, nil
	})
}

// landing returns where a member goes. A folder goes where a link in its place points, and anything else replaces
// that link, unless it leads to a folder.
func (p *Planner) landing(dest string, member tar.Header) (string, error) {
	target, err := p.follow(dest)
	there, exists := p.at(target)
	exists = exists && err == nil
	if member.Typeflag == tar.TypeDir {
		if exists && there.Typeflag != tar.TypeDir {
			err = fmt.Errorf("%s is already a file in the image, so a folder can't go there", dest)
		}
		return target, err
	}
	folder, err := p.follow(path.Dir(dest))
	if err != nil {
		return "", err
	}
	if parent, hasParent := p.at(folder); hasParent && parent.Typeflag != tar.TypeDir {
		return "", fmt.Errorf("%s lies under %s, which is not a folder in the image", dest, folder)
	}
	landed := path.Join(folder, path.Base(dest))
	switch replaced, _ := p.at(landed); {
	case replaced.Typeflag == tar.TypeSymlink && member.Typeflag == tar.TypeSymlink && replaced.Linkname == member.Linkname:
	case replaced.Typeflag == tar.TypeDir:
		err = fmt.Errorf("%s is already a folder in the image; name a path within it", dest)
	case exists && there.Typeflag == tar.TypeDir:
		err = fmt.Errorf("%s is a link to the folder %s in the image, and stays so; name a path within it", dest, target)
	case p.Guarded(landed):
		err = fmt.Errorf("%s says which packages the base has, so replacing it would hide their flaws; copy less", landed)
	}
	return landed, err
}

// place adds a member and its parents. A parent that is there already is repeated as it was, or an overlay
// would reset its mode and owner.
func (p *Planner) place(dest string, member item) (landed string, err error) {
	landed, err = p.landing(dest, member.header)
	if err != nil || landed == "/" {
		return landed, err
	}
	if strings.Contains(landed, "/.wh.") {
		return "", fmt.Errorf("%s can't be a file's path in an image", dest)
	}
	for parent := path.Dir(landed); parent != "/" && p.layer[parent].header.Name == ""; parent = path.Dir(parent) {
		header, exists := p.at(parent)
		if !exists {
			header = tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
		}
		p.set(parent, item{header: header})
	}
	if own := p.base.Lookup(landed); own != nil && own.Kind == layer.Folder {
		member.header = headerOf(own)
	} else if earlier := p.placed[landed]; earlier.Typeflag == tar.TypeDir && member.header.Uid+member.header.Gid == 0 && earlier.Uid+earlier.Gid > 0 {
		member.header = earlier
	}
	p.set(landed, member)
	return landed, nil
}

func (p *Planner) set(name string, member item) {
	member.header.Name = name[1:]
	if member.header.Typeflag == tar.TypeDir {
		member.header.Name += "/"
	}
	p.placed[name] = member.header
	p.layer[name] = member
}
