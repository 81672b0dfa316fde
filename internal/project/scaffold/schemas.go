package scaffold

import (
	"fmt"
	"path"

	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/schema"
)

// schemaFolder is in the project and in git, so that an editor needs neither a network nor Outfit.
const schemaFolder = ".schemas"

// WriteSchemas replaces a project's schemas with this version's, and returns their paths.
func WriteSchemas(folder string) ([]string, error) {
	schemas, err := schemaFiles()
	if err != nil {
		return nil, err
	}
	return schemas.write(folder)
}

func schemaFiles() (Draft, error) {
	contents, err := schema.Files()
	draft := Draft{}
	for name, content := range contents {
		draft[path.Join(schemaFolder, name)] = file{content, 0o644}
	}
	return draft, err
}

// schemaLine returns the comment that points an editor to a file's schema, if it has one.
func schemaLine(name string) []byte {
	const form = "# yaml-language-server: $schema=%s\n"
	switch {
	case name == project.File:
		return fmt.Appendf(nil, form, path.Join(schemaFolder, schema.ProjectFile))
	case path.Base(name) == pack.Manifest:
		return fmt.Appendf(nil, form, path.Join("../..", schemaFolder, schema.ModuleFile))
	default:
		return nil
	}
}
