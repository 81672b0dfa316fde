package project

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/module/builtin"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project/spec"
)

// ModuleFolder is where a module is.
type ModuleFolder struct {
	// Path is absolute. Shown is what messages call it.
	Path, Shown string
	// Builtin names a module that is embedded in Outfit. It has no Path.
	Builtin spec.Name
	// Version is set for a built-in module of the catalogue.
	Version version.Version
}

// manifest returns module.yaml as messages name it, and its content.
func (f ModuleFolder) manifest(faults *yamldoc.Faults) (file string, data []byte, found bool) {
	file = f.Shown + "/" + pack.Manifest
	var err error
	if f.Builtin != "" {
		data, err = builtin.Read(f.Builtin, f.Version, pack.Manifest)
	} else {
		data, err = readDocument(filepath.Join(f.Path, pack.Manifest))
	}
	if err != nil {
		faults.Addf(yamldoc.Start(file), "%v", err)
	}
	return file, data, err == nil
}

// Summary reads what resolving needs.
func (f ModuleFolder) Summary() (summary spec.Summary, err error) {
	var faults yamldoc.Faults
	if file, data, found := f.manifest(&faults); found {
		summary = spec.ParseSummary(file, data, &faults)
	}
	return summary, faults.Err()
}

// Read returns the module, or nil after recording why not.
func (f ModuleFolder) Read(faults *yamldoc.Faults) *render.Module {
	file, data, found := f.manifest(faults)
	if !found {
		return nil
	}
	parsed := spec.ParseModule(file, data, faults)
	if parsed == nil {
		return nil
	}
	if f.Builtin != "" {
		read := func(name string) ([]byte, error) { return builtin.Read(f.Builtin, f.Version, name) }
		return &render.Module{Module: parsed, Folder: f.Shown, Read: read}
	}
	files := &moduleFiles{folder: f.Path, contents: map[string][]byte{}}
	return &render.Module{Module: parsed, Folder: f.Shown, Path: f.Path, Read: files.read, Sources: files.names}
}

// moduleFiles reads each of a module's files once, so that all nodes get the same
// content even if it is edited during an apply.
type moduleFiles struct {
	folder   string
	mu       sync.Mutex
	contents map[string][]byte
	total    int64
}

func (m *moduleFiles) names() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.contents))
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
	case m.total+info.Size() > pack.MaxBytes:
		return nil, fmt.Errorf("the source %q takes the module past the limit of 256 MiB", name)
	}
	content, err := root.ReadFile(name)
	if err == nil {
		m.contents[name] = content
		m.total += info.Size()
	}
	return content, err
}
