// Package starter writes the files of a new project or module.
package starter

import (
	"bytes"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/outfit/outfit/internal/durable"
	"github.com/outfit/outfit/internal/fault"
)

//go:embed all:empty all:example all:module
var templates embed.FS

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Kind is a kind of new project.
type Kind string

// The kinds.
const (
	Empty   Kind = "empty"
	Example Kind = "example"

	module Kind = "module"
)

// Write starts a project in folder and returns the files that it wrote. If any of them
// is there already it writes none, except that a .gitignore is left as it is. admin gives
// the public key for `admins`, and is called only once that is settled.
func Write(folder string, kind Kind, admin func() string) ([]string, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	files, err := newFiles(folder, kind)
	if err != nil {
		return nil, err
	}
	fill := strings.NewReplacer("NEW_NAME", nameFor(folder, kind), "NEW_ADMIN", admin())
	for _, name := range files {
		if err := write(folder, kind, name, fill); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// WriteModule starts a module at a path in a project, where there must be nothing yet. It
// returns the files that it wrote, from the project's folder.
func WriteModule(project, path string) ([]string, error) {
	folder := filepath.Join(project, path)
	if entries, err := os.ReadDir(folder); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.WithHint(fault.Invalid.Errorf("%s is already there, so nothing was written", folder), "choose another name")
	}
	files, err := Write(folder, module, func() string { return "" })
	for i := range files {
		files[i] = filepath.Join(path, files[i])
	}
	return files, err
}

func newFiles(folder string, kind Kind) (files []string, err error) {
	err = fs.WalkDir(templates, string(kind), func(template string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := strings.TrimPrefix(template, string(kind)+"/")
		switch _, err := os.Lstat(filepath.Join(folder, name)); {
		case errors.Is(err, fs.ErrNotExist):
			files = append(files, name)
		case err != nil:
			return err
		case name != ".gitignore":
			return fault.WithHint(fault.Invalid.Errorf("%s is already there, so nothing was written", filepath.Join(folder, name)),
				"start the project in a new folder: outfit init -C FOLDER")
		}
		return nil
	})
	return files, err
}

func write(folder string, kind Kind, name string, fill *strings.Replacer) error {
	content, err := templates.ReadFile(path.Join(string(kind), name))
	if err != nil {
		return err
	}
	target, mode := filepath.Join(folder, name), fs.FileMode(0o644)
	if bytes.HasPrefix(content, []byte("#!")) {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil { //nolint:gosec // ordinary source folders
		return err
	}
	return durable.WriteFile(target, []byte(fill.Replace(string(content))), mode)
}

// nameFor makes a DNS label of a folder's name.
func nameFor(folder string, kind Kind) string {
	if kind == module {
		return filepath.Base(folder)
	}
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(filepath.Base(folder)), "-"), "-")
	if name = strings.TrimRight(name[:min(len(name), 63)], "-"); name == "" || name == "null" {
		return "project"
	}
	return name
}
