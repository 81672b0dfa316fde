package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/words"
)

const maxModuleBytes = 256 << 20

// module returns the module that use names, or nil after recording why not.
func (l *loader) module(use spec.ModuleUse) *render.Module {
	if module, tried := l.tried[use.Name]; tried || use.Name == "" {
		return module
	}
	folder := path.Join(ModulesFolder, string(use.Name))
	file := path.Join(folder, ModuleFile)
	data, err := readDocument(filepath.Join(l.Folder, file))
	if errors.Is(err, fs.ErrNotExist) {
		l.faults.Addf(use.At, "there is no module %q: %s doesn't exist%s", use.Name, file, words.Suggest(string(use.Name), l.moduleFolders()))
		return nil
	}
	l.tried[use.Name] = nil
	if err != nil {
		l.faults.Addf(document.Start(file), "%v", err)
		return nil
	}
	parsed := spec.ParseModule(file, data, &l.faults)
	if parsed == nil {
		return nil
	}
	if parsed.Name != "" && parsed.Name != use.Name {
		l.faults.Addf(parsed.Source.Where("name"), "the name %q must equal the folder's, %q", parsed.Name, use.Name)
	}
	files := &moduleFiles{folder: filepath.Join(l.Folder, folder), contents: map[string][]byte{}}
	l.tried[use.Name] = &render.Module{Module: parsed, Folder: folder, Path: files.folder, Read: files.read}
	return l.tried[use.Name]
}

// listModuleFolders lists the folders that hold a module.
func (p *Project) listModuleFolders() []string {
	entries, _ := os.ReadDir(filepath.Join(p.Folder, ModulesFolder)) // a project needs no modules
	var names []string
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(p.Folder, ModulesFolder, entry.Name(), ModuleFile)); err == nil {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (l *loader) checkUnnamedModules() {
	for _, folder := range l.moduleFolders() {
		name := spec.Name(folder)
		if _, tried := l.tried[name]; tried {
			continue
		}
		if module := l.module(spec.ModuleUse{Name: name}); module != nil {
			render.Alone(name, *module, nil, &l.faults)
		}
	}
}

// moduleFiles reads each of a module's files once, so that all nodes get the same
// content even if it is edited during an apply.
type moduleFiles struct {
	folder   string
	mu       sync.Mutex
	contents map[string][]byte
	total    int64
}

func (m *moduleFiles) read(name string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if content, cached := m.contents[name]; cached {
		return content, nil
	}
	root, err := os.OpenRoot(m.folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the module has no file %q", name)
	case err != nil && strings.Contains(err.Error(), "escapes"):
		return nil, fmt.Errorf("the source %q reaches outside its module", name)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("the source %q is not a regular file", name)
	case m.total+info.Size() > maxModuleBytes:
		return nil, fmt.Errorf("the source %q takes the module past the limit of 256 MiB", name)
	}
	content, err := root.ReadFile(name)
	if err == nil {
		m.contents[name], m.total = content, m.total+info.Size()
	}
	return content, err
}
