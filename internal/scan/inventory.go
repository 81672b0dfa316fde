package scan

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/outfit/outfit/internal/rootfs"
)

// Inventory is the packages in one platform's final file system.
type Inventory struct {
	Installed []Installed
	// Gaps are the reasons why there may be more.
	Gaps []string
}

// Installed is a package and the file that records it.
type Installed struct {
	Package
	Ecosystem, Path string
}

type survey struct {
	Inventory
	layers []*Index
	tree   *rootfs.Tree
	seen   map[rootfs.Origin]bool
}

// TakeInventory merges layers, lowest first, and lists what is left.
func TakeInventory(layers []*Index) (Inventory, error) {
	entries := make([][]rootfs.Entry, len(layers))
	for i, layer := range layers {
		entries[i] = layer.Entries
	}
	tree, err := rootfs.Merge(entries)
	if err != nil {
		return Inventory{}, err
	}
	s := &survey{layers: layers, tree: tree, seen: map[rootfs.Origin]bool{}}
	s.readDatabases()
	s.readFiles()
	return s.Inventory, nil
}

func (s *survey) content(node *rootfs.Node) Content {
	if node.Kind != rootfs.File {
		return Content{}
	}
	return s.layers[node.Origin.Layer].Files[node.Origin.Index]
}

func (s *survey) release() Release {
	for _, name := range []string{"/etc/os-release", "/usr/lib/os-release"} {
		if node, err := s.tree.Resolve(name); err == nil {
			return s.content(node).Release
		}
	}
	return Release{}
}

func (s *survey) readDatabases() {
	names := append([]string{dpkgStatus}, apkDatabases...)
	if folder, err := s.tree.Resolve(dpkgStatusFolder); err == nil {
		folder.Walk(dpkgStatusFolder, func(name string, _ *rootfs.Node) {
			if databaseFormat(name) != "" {
				names = append(names, name)
			}
		})
	}
	release := s.release()
	for _, name := range names {
		s.readDatabase(name, release)
	}
	hasOwnPackages := len(s.Installed) > 0 || len(s.Gaps) > 0
	if !hasOwnPackages && release.ID != "" {
		s.gap(fmt.Sprintf("it is based on %s, but has no package database that the scanner reads", release.ID))
	}
}

func (s *survey) readDatabase(name string, release Release) {
	node, err := s.tree.Resolve(name)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err != nil || s.content(node).Format != databaseFormat(name) {
		s.gap(name + " can't be read: it is not a package database")
		return
	}
	if s.seen[node.Origin] {
		return
	}
	s.seen[node.Origin] = true
	content := s.content(node)
	ecosystem, err := release.ecosystem(content.Format)
	if err != nil && len(content.Packages) > 0 {
		s.gap(err.Error())
		content.Packages = nil
	}
	s.add(name, ecosystem, content)
}

func (s *survey) readFiles() {
	type unreadFile struct {
		path, kind string
		node       *rootfs.Node
	}
	var unread []unreadFile
	owned := map[*rootfs.Node]bool{}
	s.tree.Walk(func(name string, node *rootfs.Node) {
		content := s.content(node)
		if content.Format == GoBinary {
			s.add(name, "Go", content)
		}
		for _, mark := range content.Owned {
			if file, err := s.tree.Resolve(mark); err == nil {
				owned[file] = true
			}
		}
		if node.Kind != rootfs.File {
			return
		}
		if kind := unreadKind(name); kind != "" {
			unread = append(unread, unreadFile{name, kind, node})
		}
	})
	reported := map[string]bool{}
	for _, found := range unread {
		if !owned[found.node] && !reported[found.kind] {
			reported[found.kind] = true
			s.gap(fmt.Sprintf("it holds %s packages (%s), which the scanner can't read yet", found.kind, found.path))
		}
	}
}

func (s *survey) add(name, ecosystem string, content Content) {
	if content.Problem != "" {
		s.gap(name + " can't be read: " + content.Problem)
	}
	for _, pkg := range content.Packages {
		s.Installed = append(s.Installed, Installed{pkg, ecosystem, name})
	}
}

func (s *survey) gap(reason string) {
	if !slices.Contains(s.Gaps, reason) {
		s.Gaps = append(s.Gaps, reason)
	}
}
