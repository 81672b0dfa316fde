package frozen

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	// birthplace is where fixtures are made. A node with a root has that root's path in some files.
	birthplace = "/tmp/outfit-frozen"
	// listingFile has what git doesn't keep: modes, links and empty folders.
	listingFile = "listing.txt"
	// hashDigits are enough to show an edit.
	hashDigits = 16
)

type kind string

const (
	fileKind   kind = "file"
	folderKind kind = "folder"
	linkKind   kind = "link"
)

type entry struct {
	kind kind
	mode fs.FileMode
	name string
	// content is a file's, or a link's target.
	content []byte
}

// tree has each folder before what it holds.
type tree []entry

func isText(content []byte) bool { return utf8.Valid(content) && !bytes.ContainsRune(content, 0) }

// storedName keeps git from ignoring .outfit, and from obeying a .gitignore.
func storedName(name string) string { return strings.ReplaceAll("/"+name, "/.", "/dot.")[1:] }

func capture(from string) (all tree) {
	root := os.DirFS(from)
	imagetest.Check(fs.WalkDir(root, ".", func(name string, found fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		e := entry{kind: folderKind, mode: imagetest.Must(found.Info()).Mode().Perm(), name: name}
		if found.Type() == fs.ModeSymlink {
			e.kind, e.content = linkKind, []byte(imagetest.Must(fs.ReadLink(root, name)))
		} else if !found.IsDir() {
			e.kind, e.content = fileKind, imagetest.Must(fs.ReadFile(root, name))
		}
		all = append(all, e)
		return nil
	}))
	return all
}

func (all tree) listing() string {
	var out strings.Builder
	for _, e := range all {
		detail := map[kind]string{fileKind: " " + digest.FromBytes(e.content).Encoded()[:hashDigits], linkKind: " " + string(e.content)}[e.kind]
		fmt.Fprintf(&out, "%-6s %03o %s%s\n", e.kind, e.mode, e.name, detail)
	}
	return out.String()
}

func (all tree) save(fixture string) {
	for _, e := range all {
		if e.kind == fileKind {
			imagetest.WriteFile(filepath.Join(fixture, storedName(e.name)), e.content)
		}
	}
	imagetest.WriteFile(filepath.Join(fixture, listingFile), []byte(all.listing()))
}

func load(fixture string) (all tree) {
	for line := range strings.Lines(string(imagetest.Must(os.ReadFile(filepath.Join(fixture, listingFile))))) {
		fields := strings.Fields(line)
		e := entry{kind: kind(fields[0]), name: fields[2]}
		imagetest.Must(fmt.Sscanf(fields[1], "%o", &e.mode))
		switch e.kind {
		case fileKind:
			e.content = imagetest.Must(os.ReadFile(filepath.Join(fixture, storedName(e.name))))
		case linkKind:
			e.content = []byte(fields[3])
		case folderKind:
		}
		all = append(all, e)
	}
	return all
}

// restore also puts the new place for the birthplace, in text.
func (all tree) restore(into string) {
	for _, e := range all {
		path := filepath.Join(into, e.name)
		if isText(e.content) {
			e.content = bytes.ReplaceAll(e.content, []byte(birthplace), []byte(into))
		}
		switch e.kind {
		case linkKind:
			imagetest.Check(os.Symlink(string(e.content), path))
			continue
		case folderKind:
			imagetest.Check(os.Mkdir(path, 0o700))
		case fileKind:
			imagetest.WriteFile(path, e.content)
		}
		imagetest.Check(os.Chmod(path, e.mode))
	}
}
