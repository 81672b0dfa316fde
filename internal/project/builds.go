package project

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/admin"
)

// BuildsFolder has, in the cache, the copies of contexts that builders read.
const BuildsFolder = "builds"

// ownNames are those of any project's files. A context may hold several projects, and each apply changes one.
var ownNames = []string{File, LockFile, state.Folder, spec.CacheFolder}

// contextOf returns where a build's files are, given the folder that its paths start in.
func contextOf(folder string, b *spec.Build) ignore.Context {
	c := ignore.Context{Folder: Resolve(folder, string(b.Context))}
	c.Dockerfile = Resolve(c.Folder, string(b.Dockerfile))
	if c.Dockerfile == "" {
		c.Dockerfile = filepath.Join(c.Folder, "Dockerfile")
		if other := filepath.Join(c.Folder, "Containerfile"); !isPresent(c.Dockerfile) && isPresent(other) {
			c.Dockerfile = other
		}
	}
	return c
}

func isPresent(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// ContextOf returns the context of a built image. It bars Outfit's own files, which are no part
// of the app, and would have it built again after each apply. It also bars the keys that the project names.
func (p *Project) ContextOf(i Image) ignore.Context {
	c := contextOf(i.Folder, i.Build)
	c.Folder = withoutLinks(c.Folder)
	barred := map[string]bool{}
	for _, path := range p.barredFromBuilds() {
		barred[withoutLinks(path)] = true
		barred[filepath.Join(withoutLinks(filepath.Dir(path)), filepath.Base(path))] = true
	}
	c.IsBarred = func(path string) bool { return barred[path] || slices.Contains(ownNames, filepath.Base(path)) }
	return c
}

func (p *Project) barredFromBuilds() []string {
	adminKey, _ := admin.OwnPath() // without one, there is none to bar
	paths := []string{FromHere(adminKey)}
	paths = append(paths, p.moduleFiles()...)
	for _, file := range p.Spec.Gate.VEX {
		paths = append(paths, p.Path(file))
	}
	for _, node := range p.Spec.Nodes {
		paths = append(paths, p.Path(node.Root))
	}
	for _, r := range p.Spec.Repositories {
		written, _ := r.Source.TokenPath().Fill(os.Getenv) // one that can't be filled names no file
		paths = append(paths, p.Path(spec.LocalPath(written)))
	}
	paths = append(paths, p.BuildSecretFiles()...)
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// moduleFiles returns the modules' manifests and the files that they install, which may be private.
// A module that no node uses counts too.
func (p *Project) moduleFiles() []string {
	var named ignore.Named
	entries, _ := os.ReadDir(filepath.Join(p.Folder, ModulesFolder)) // there may be none
	for _, entry := range entries {
		if folder := filepath.Join(p.Folder, ModulesFolder, entry.Name()); isPresent(filepath.Join(folder, pack.Manifest)) {
			nameInstalledFiles(folder, &named)
		}
	}
	for _, module := range p.Modules {
		if module.Path != "" {
			named.Whole = append(named.Whole, filepath.Join(module.Path, pack.Manifest))
			nameSources(module, &named)
		}
	}
	return named.Whole
}

// BuildSecretFiles returns the files that hold the secrets of any build.
func (p *Project) BuildSecretFiles() (paths []string) {
	for _, i := range p.Images() {
		if i.Build == nil {
			continue
		}
		for _, secret := range i.Build.Secrets {
			if secret.File != "" {
				paths = append(paths, Resolve(i.Folder, string(secret.File)))
			}
		}
	}
	return paths
}

// Dockerfiles returns those of the built images.
func (p *Project) Dockerfiles() (paths []string) {
	for _, i := range p.Images() {
		if i.Build != nil {
			paths = append(paths, contextOf(i.Folder, i.Build).Dockerfile)
		}
	}
	return paths
}

// withoutLinks returns a path that leads nowhere as it is.
func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
