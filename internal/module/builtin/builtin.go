// Package builtin holds the modules that come with Outfit.
//
// Those in modules/ are parts of the program, and change with it. Those in catalogue/ are archives of every
// version that the catalogue has had, so a lock finds its own in any later Outfit.
package builtin

import (
	"bytes"
	"embed"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project/spec"
)

//go:embed modules catalogue
var files embed.FS

const archiveSuffix = ".tar.gz"

// Names returns the modules.
func Names() (names []spec.Name) {
	for _, folder := range []string{"modules", "catalogue"} {
		entries, _ := files.ReadDir(folder) // it is embedded
		for _, entry := range entries {
			names = append(names, spec.Name(entry.Name()))
		}
	}
	slices.Sort(names)
	return names
}

// Versions returns those of a catalogue's module, oldest first. Any other module has none.
func Versions(module spec.Name) (versions []version.Version) {
	entries, _ := files.ReadDir(path.Join("catalogue", string(module)))
	for _, entry := range entries {
		if v, err := version.Parse(strings.TrimSuffix(entry.Name(), archiveSuffix)); err == nil {
			versions = append(versions, v)
		}
	}
	slices.SortFunc(versions, version.Version.Compare)
	return versions
}

// ArchivePath returns where a version's archive lies, from this package's folder.
func ArchivePath(module spec.Name, at version.Version) string {
	return path.Join("catalogue", string(module), at.String()+archiveSuffix)
}

// Archive returns a version of a catalogue's module, as pack.Pack wrote it.
func Archive(module spec.Name, at version.Version) ([]byte, error) {
	return files.ReadFile(ArchivePath(module, at))
}

// Open returns the content of a version of a catalogue's module.
func Open(module spec.Name, at version.Version) (pack.Loaded, error) {
	archive, err := Archive(module, at)
	if err != nil {
		return pack.Loaded{}, err
	}
	return pack.Load(bytes.NewReader(archive))
}

// Read returns one of a module's files. The version is zero for a module that isn't the catalogue's.
func Read(module spec.Name, at version.Version, name string) ([]byte, error) {
	if at.IsZero() {
		return files.ReadFile(path.Join("modules", string(module), name))
	}
	loaded, err := Open(module, at)
	if err != nil {
		return nil, err
	}
	content, found := loaded.Files[path.Clean(name)]
	if !found {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	return content, nil
}
