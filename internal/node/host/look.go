package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/resource"
)

// Kind is what is at a path.
type Kind string

// The kinds.
const (
	Nothing Kind = "nothing"
	File    Kind = "file"
	Folder  Kind = "folder"
	Link    Kind = "link"
	Special Kind = "special file"
)

// Found is what is at a path, without following a link there.
type Found struct {
	Kind Kind          `json:"kind"`
	Mode resource.Mode `json:"mode,omitempty"`
	Owner
	Target string `json:"target,omitempty"`
}

// Look returns what is at p.
func (h Host) Look(p resource.Path) (Found, error) {
	var found Found
	err := h.inParent(p, func(folder *os.Root, name string) error {
		info, err := folder.Lstat(name)
		if err != nil {
			return err
		}
		if found = foundOf(info); found.Kind == Link {
			found.Target, err = folder.Readlink(name)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return Found{Kind: Nothing}, nil
	}
	return found, err
}

// LookThrough is Look, but a link to a folder counts as that folder.
func (h Host) LookThrough(p resource.Path) (Found, error) {
	found, err := h.Look(p)
	if err != nil || found.Kind != Link {
		return found, err
	}
	err = h.inParent(p+"/.", func(folder *os.Root, _ string) error {
		info, err := folder.Stat(".")
		if err == nil {
			found = foundOf(info)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return found, nil
	}
	return found, err
}

func foundOf(info fs.FileInfo) Found {
	found := Found{Kind: Special, Mode: resource.ModeOf(info.Mode()), Owner: ownerOf(info)}
	switch {
	case info.Mode().IsRegular():
		found.Kind = File
	case info.IsDir():
		found.Kind = Folder
	case info.Mode()&fs.ModeSymlink != 0:
		found.Kind = Link
	}
	return found
}

// List returns the names in the folder at p, less those of unfinished writes.
func (h Host) List(p resource.Path) ([]string, error) {
	var names []string
	err := h.inParent(p+"/.", func(folder *os.Root, _ string) error {
		entries, err := fs.ReadDir(folder.FS(), ".")
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), atomicfile.TempPrefix) {
				names = append(names, entry.Name())
			}
		}
		return err
	})
	return names, err
}

// Read hands the content of the regular file at p to use.
func (h Host) Read(p resource.Path, use func(io.Reader) error) error {
	return h.inParent(p, func(folder *os.Root, name string) error {
		// A pipe that has taken the file's place must not block the agent.
		file, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			return errors.New("it is not a regular file")
		}
		return use(file)
	})
}
