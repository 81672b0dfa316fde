// Package scaffold writes the files of a new project or module.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project"
)

//go:embed all:empty all:example all:imported all:module
var templates embed.FS

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Draft is files that are yet to be written, by their paths in the project.
type Draft map[string]file

type file struct {
	content []byte
	mode    fs.FileMode
}

// Empty returns a project with no nodes, named after its folder.
func Empty(folder string) (Draft, error) {
	return fromTemplates("empty", "", "NEW_NAME", nameFor(folder))
}

// Example returns the quick start.
func Example(folder string) (Draft, error) {
	return fromTemplates("example", "", "NEW_NAME", nameFor(folder))
}

// Module returns a new module in ./modules, where there must be nothing of that name yet.
func Module(folder, name string) (Draft, error) {
	under := path.Join(project.ModulesFolder, name)
	target := filepath.Join(folder, under)
	entries, err := os.ReadDir(target)
	if len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.WithHint(fault.Invalid.Errorf("%s is already there, so nothing was written", target), "choose another name")
	}
	return fromTemplates("module", under, "NEW_NAME", name)
}

func fromTemplates(kind, under string, replacements ...string) (Draft, error) {
	draft := Draft{}
	fill := strings.NewReplacer(replacements...)
	return draft, fs.WalkDir(templates, kind, func(template string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := templates.ReadFile(template)
		mode := fs.FileMode(0o644)
		if bytes.HasPrefix(content, []byte("#!")) {
			mode = 0o755
		}
		name := path.Join(under, strings.TrimPrefix(template, kind+"/"))
		draft[name] = file{append(schemaLine(name), fill.Replace(string(content))...), mode}
		return err
	})
}

// Write returns the files that it wrote. If any of them is there already it writes none, except that
// a .gitignore and the schemas are left as they are. admin gives the public key for `admins`. It may
// create a key, so it is called only once nothing is in the way.
func (d Draft) Write(folder string, admin func() string) ([]string, error) {
	schemas, err := schemaFiles()
	if err != nil {
		return nil, err
	}
	maps.Copy(d, schemas)
	// outfit.yaml, which says most about what is in the way, sorts last.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(d))) {
		_, isSchema := schemas[name]
		switch _, err := os.Lstat(filepath.Join(folder, name)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case name == ".gitignore" || isSchema:
			delete(d, name)
		default:
			return nil, fault.WithHint(fault.Invalid.Errorf("%s is already there, so nothing was written", filepath.Join(folder, name)),
				"start the project in a new folder: outfit init -C FOLDER")
		}
	}
	if f, has := d[project.File]; has {
		d[project.File] = file{bytes.ReplaceAll(f.content, []byte("[NEW_ADMIN]"), []byte("["+admin()+"]")), f.mode}
	}
	return d.write(folder)
}

func (d Draft) write(folder string) ([]string, error) {
	names := slices.Sorted(maps.Keys(d))
	for _, name := range names {
		target := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil { //nolint:gosec // ordinary source folders
			return nil, err
		}
		if err := atomicfile.WriteFile(target, d[name].content, d[name].mode); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func nameFor(folder string) string { return label(filepath.Base(project.FromHere(folder)), "project") }

// label makes a DNS label of any text.
func label(text, otherwise string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	name = strings.TrimRight(name[:min(len(name), 63)], "-")
	if name == "" || name == "null" {
		return otherwise
	}
	return name
}
