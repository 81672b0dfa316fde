// Package project reads a project's folder: outfit.yaml, its modules and its lock.
package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/gate/vex"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// Project is a project's files.
type Project struct {
	Layout
	Spec *spec.Project
	// Modules are those that the project names and all that they need, and Locked is their
	// part of the lock as it should be.
	Modules map[spec.Name]render.Module
	Locked  lockfile.Lock
	// Unread are modules that are needed, but couldn't be fetched. Only a project that is being checked has any.
	Unread    []spec.Name
	Placement wiring.Fleet
	Signers   []Signer
	VEX       []vex.Document
	// GateIsBroken means that EvenIfBroken passed over a fault of the gate, so its verdicts aren't the project's.
	GateIsBroken bool
	// State is never changed in place.
	State state.State
	// Wants has the secrets and certificates that each node needs. Validate sets it, and Warnings.
	Wants    map[spec.Name]render.Wants
	Warnings []string
	// Switches are the bindings that may part a consumer from its data, or expose it. The project can be looked at with them, but not applied.
	Switches yamldoc.Faults
	// Uses is what validating found in each node's declaration.
	Uses map[spec.Name]Uses

	// Warn tells the user what writing the state has found. It may be nil.
	Warn func(text string)

	// stored is the state on the disk, if SealState or a rename has made State another.
	stored      *state.State
	sweeper     *sweeper
	stateAsRead map[string][]byte
	// damaged are the state's files that Salvaged passed over.
	damaged []string
	// locked means that this process has the apply lock.
	locked bool
	past   map[spec.Name]render.Past
	// overriding is nil unless the command line overrides an image.
	overriding *overriding
}

// ErrNone means that a folder holds no project.
var ErrNone = errors.New("there is no " + File)

// None returns the project that commands use outside any project: the default gate, and the user's own cache.
func None() (*Project, error) {
	layout, err := LayoutOf(".")
	if err != nil {
		return nil, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	layout.Cache = filepath.Join(cache, "outfit")
	return Empty(layout), nil
}

// Empty returns a project with no nodes or images, and the default gate.
func Empty(layout Layout) *Project {
	return &Project{Layout: layout, Spec: &spec.Project{Gate: spec.DefaultGate()}}
}

// Read reads outfit.yaml, and none of the modules. It returns as much as was valid, and
// adds the rest to faults. Spec is nil if nothing could be read. With overrides, neither outfit.yaml nor
// the lock is written before SaveOverrides.
func Read(folder string, faults *yamldoc.Faults, overrides ...Override) (*Project, error) {
	layout, err := LayoutOf(folder)
	if err != nil {
		return nil, err
	}
	data, err := readDocument(layout.SpecPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.WithHint(fault.Invalid.Errorf("%w in %s", ErrNone, layout.Folder),
			"run `outfit init` to start a project, or name its folder with -C")
	} else if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	p := &Project{Layout: layout}
	if len(overrides) > 0 {
		p.overriding, err = newOverriding(data, overrides)
		if err != nil {
			return nil, err
		}
		data = p.overriding.edited
	}
	p.Spec = spec.ParseProject(File, data, faults)
	return p, nil
}

// Bare reads outfit.yaml alone, for work that needs none of the modules.
func Bare(folder string) (*Project, error) {
	var faults yamldoc.Faults
	p, err := Read(folder, &faults)
	if err != nil {
		return nil, err
	}
	if p.Spec != nil {
		p.loadSigners(&faults)
		p.loadVEX(&faults)
	}
	return p, faults.Err()
}

func readDocument(path string) ([]byte, error) { return readUpTo(path, yamldoc.MaxBytes) }

// readUpTo reads just past a size limit, which is enough to refuse the file.
func readUpTo(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// Path returns the absolute form of a path written in outfit.yaml.
func (p *Project) Path(written spec.LocalPath) string { return Resolve(p.Folder, string(written)) }

// Hosts returns how the hosts under `registries` are reached.
func (p *Project) Hosts() map[string]registry.Settings {
	settings := map[string]registry.Settings{}
	for host, stated := range p.Spec.Registries {
		settings[string(host)] = registry.Settings{CAFile: p.Path(stated.CAFile), PlainHTTP: stated.PlainHTTP}
	}
	return settings
}

// Resolve returns the absolute form of a path written in a file in folder.
func Resolve(folder, written string) string {
	if written == "" {
		return ""
	}
	if written == "~" || strings.HasPrefix(written, "~/") {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, written[1:])
		}
	}
	if filepath.IsAbs(written) {
		return filepath.Clean(written)
	}
	return filepath.Join(folder, written)
}

// FromHere returns the absolute form of a path given on the command line.
func FromHere(written string) string {
	here, _ := os.Getwd() // without it the path stays relative, and means the same
	return Resolve(here, written)
}

// NodeNames returns the names of all nodes, in order.
func (p *Project) NodeNames() []spec.Name { return slices.Sorted(maps.Keys(p.Spec.Nodes)) }

// Nodes returns the named nodes, or all of them if there are no names, in order.
func (p *Project) Nodes(names []string) ([]spec.Name, error) {
	if len(names) == 0 {
		return p.NodeNames(), nil
	}
	var nodes []spec.Name
	for _, name := range names {
		if _, exists := p.Spec.Nodes[spec.Name(name)]; !exists {
			known := slices.DeleteFunc(p.Spec.Source.Get("nodes").Keys(), yamldoc.IsExtension)
			return nil, fault.Invalid.Errorf("there is no node %q%s", name, text.Suggest(name, known))
		}
		nodes = append(nodes, spec.Name(name))
	}
	slices.Sort(nodes)
	return slices.Compact(nodes), nil
}
