package project

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/spec"
)

// standInAddress fills ${node:address} while validating, which must work offline.
const standInAddress = "192.0.2.1"

// loader is a project whose faults are still being collected.
type loader struct {
	*Project
	faults document.Faults
	// tried has every module whose file was found, with nil for one that can't be read.
	tried         map[spec.Name]*render.Module
	moduleFolders func() []string
}

func newLoader(folder string) *loader {
	p := &Project{Folder: folder, Cache: filepath.Join(folder, spec.CacheFolder), Modules: map[spec.Name]render.Module{}}
	return &loader{Project: p, tried: map[spec.Name]*render.Module{}, moduleFolders: sync.OnceValue(p.listModuleFolders)}
}

func (l *loader) validate() {
	l.loadNamedModules()
	onANode := map[spec.Name]bool{}
	for name, node := range l.Spec.Nodes {
		modules := l.Spec.ModulesOf(name)
		for _, module := range modules {
			onANode[module] = true
		}
		for _, pair := range node.Source.Get("settings").Entries() {
			if !slices.Contains(modules, spec.Name(pair.Key)) && !document.IsExtension(pair.Key) {
				l.faults.Addf(pair.At, "these settings would do nothing: the module %s is not on node %s", pair.Key, name)
			}
		}
		facts := render.Facts{Root: l.Path(node.Root), Address: func() (string, error) { return standInAddress, nil }}
		render.Node(l.Spec, l.Modules, name, facts, &l.faults)
	}
	for name, module := range l.Modules {
		if !onANode[name] {
			render.Alone(name, module, l.Spec.Settings[name], &l.faults)
		}
	}
	l.checkRoots()
	l.checkNamedFiles()
	l.loadSigners()
	l.resolveImages(&l.faults)
}

func (l *loader) loadNamedModules() {
	uses := slices.Clone(l.Spec.EveryNode)
	for _, node := range l.Spec.Nodes {
		uses = append(uses, node.Modules...)
	}
	for name, constraint := range l.Spec.Modules {
		uses = append(uses, spec.ModuleUse{Name: name, At: constraint.At})
	}
	for _, use := range uses {
		if module := l.module(use); module != nil {
			l.Modules[use.Name] = *module
		}
	}
	for name, constraint := range l.Spec.Modules {
		if module, found := l.Modules[name]; found && !module.Version.IsZero() && !constraint.Holds(module.Version) {
			l.faults.Addf(constraint.At, "%s has version %s, which %q doesn't allow", module.Folder, module.Version, constraint)
		}
	}
	for _, pair := range l.Spec.Source.Get("settings").Entries() {
		name := spec.Name(pair.Key)
		if _, valid := l.Spec.Settings[name]; !valid || l.Modules[name].Module != nil {
			continue
		}
		if module := l.module(spec.ModuleUse{Name: name, At: pair.At}); module != nil {
			render.Alone(name, *module, pair.Value, &l.faults)
		}
	}
}

// checkRoots refuses nodes that would undo each other's work.
func (l *loader) checkRoots() {
	places := map[string]spec.Name{}
	for _, name := range slices.Sorted(maps.Keys(l.Spec.Nodes)) {
		node := l.Spec.Nodes[name]
		place := "ssh " + string(node.SSH)
		if node.Local {
			place = l.Path(node.Root)
		} else if node.SSH == "" {
			continue
		}
		if place == "/" {
			l.faults.Addf(node.Source.Where("root"), "leave root out to manage the whole machine")
		}
		if other, taken := places[place]; taken {
			l.faults.Addf(node.Source.At, "the nodes %s and %s are the same machine", other, name)
		}
		places[place] = name
	}
}

func (l *loader) checkNamedFiles() {
	exists := func(source *document.Node, key string, path spec.LocalPath) {
		if _, err := os.Stat(l.Path(path)); path != "" && err != nil {
			l.faults.Addf(source.Where(key), "%s: %v", path, errors.Unwrap(err))
		}
	}
	exists(l.Spec.Source, "ssh_config", l.Spec.SSHConfig)
	for _, registry := range l.Spec.Registries {
		exists(registry.Source, "ca_file", registry.CAFile)
	}
}

func (l *loader) checkLock() {
	_, err := l.ReadLock()
	if found, ok := errors.AsType[*document.FaultsError](err); ok {
		l.faults = append(l.faults, found.Faults...)
	} else if err != nil {
		l.faults.Addf(document.Start(LockFile), "%v", err)
	}
}
