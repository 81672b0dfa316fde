// Package builtin holds the modules that come with Outfit.
package builtin

import (
	"embed"
	"path"

	"github.com/outfit/outfit/internal/project/spec"
)

//go:embed modules
var files embed.FS

// Names returns the modules.
func Names() (names []spec.Name) {
	entries, _ := files.ReadDir("modules") // it is embedded
	for _, entry := range entries {
		names = append(names, spec.Name(entry.Name()))
	}
	return names
}

// Read returns one of a module's files.
func Read(module spec.Name, name string) ([]byte, error) {
	return files.ReadFile(path.Join("modules", string(module), name))
}
