package project

import (
	"path/filepath"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// The names in a project's folder.
const (
	File          = "outfit.yaml"
	LockFile      = "outfit.lock"
	ModulesFolder = "modules"
)

// Layout says where a project's files are. Whatever opens one of them asks the layout. Its paths are absolute.
type Layout struct {
	// Folder is where the relative paths in outfit.yaml start.
	Folder    string
	SpecPath  string
	LockPath  string
	StatePath string
	// Cache holds the embedded store and all else that can be fetched again.
	Cache string
}

// LayoutOf returns the layout of the project in a folder, which need not exist.
func LayoutOf(folder string) (Layout, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return Layout{}, err
	}
	return Layout{
		Folder:    folder,
		SpecPath:  filepath.Join(folder, File),
		LockPath:  filepath.Join(folder, LockFile),
		StatePath: filepath.Join(folder, state.Folder),
		Cache:     filepath.Join(folder, spec.CacheFolder),
	}, nil
}
