package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Lstat returns what is at p.
func (h Host) Lstat(p resource.Path) (machine.Found, error) {
	var found machine.Found
	err := h.inParent(p, func(folder *os.Root, name string) error {
		info, err := folder.Lstat(name)
		if err != nil {
			return err
		}
		found = foundOf(info)
		if found.Kind == machine.Link {
			found.Target, err = folder.Readlink(name)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return machine.Found{Kind: machine.Nothing}, nil
	}
	return found, err
}

// StatFolder is Lstat, but a link to a folder counts as that folder.
func (h Host) StatFolder(p resource.Path) (machine.Found, error) {
	found, err := h.Lstat(p)
	if err != nil || found.Kind != machine.Link {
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

func foundOf(info fs.FileInfo) machine.Found {
	found := machine.Found{Kind: machine.Special, Mode: resource.ModeOf(info.Mode()), Owner: ownerOf(info)}
	switch {
	case info.Mode().IsRegular():
		found.Kind = machine.File
	case info.IsDir():
		found.Kind = machine.Folder
	case info.Mode()&fs.ModeSymlink != 0:
		found.Kind = machine.Link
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
	return h.openRegular(p, func(file *os.File) error { return use(file) })
}

func (h Host) openRegular(p resource.Path, use func(*os.File) error) error {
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
