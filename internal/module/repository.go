package module

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module/builtin"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// openRepository is an enabled repository: a server, a folder, or the built-in modules.
type openRepository struct {
	spec.Repository
	server *server
	folder repository.Folder
	// shown is the folder as messages name it, and missing says that it isn't there.
	shown   string
	missing error
	// above names the repositories that are searched before it, other than ./modules.
	above []string
}

// openRepositories returns them in the order in which they are searched. Of two with one
// priority, the first that is listed comes first.
func (r *run) openRepositories() []*openRepository {
	own := &openRepository{
		Repository: spec.Repository{Name: lockfile.LocalRepository, Type: "workspace", Priority: math.MaxInt},
		folder:     repository.Folder(r.project.Path(project.ModulesFolder)),
		shown:      project.ModulesFolder,
	}
	repositories := []*openRepository{own}
	var listed []spec.Repository
	if r.project.Spec != nil {
		listed = slices.Clone(r.project.Spec.Repositories)
	}
	slices.SortStableFunc(listed, func(a, b spec.Repository) int { return cmp.Compare(b.Priority, a.Priority) })
	var above []string
	for _, stated := range listed {
		if !stated.Enabled {
			continue
		}
		opened := &openRepository{Repository: stated, above: slices.Clone(above)}
		if stated.Source.Type == spec.Local {
			opened.openFolder(r.project)
		} else {
			opened.server = r.newServer(stated)
		}
		repositories = append(repositories, opened)
		above = append(above, string(stated.Name))
	}
	return append(repositories, &openRepository{
		Repository: spec.Repository{Name: lockfile.BuiltinRepository, Type: "core", Priority: math.MinInt},
		above:      above,
	})
}

func (r *openRepository) isBuiltin() bool { return r.Name == lockfile.BuiltinRepository }

// localNames returns the modules of a repository that isn't a server.
func (r *openRepository) localNames() ([]spec.Name, error) {
	if r.isBuiltin() {
		return builtin.Names(), nil
	}
	return r.folder.Names()
}

func (r *openRepository) openFolder(p *project.Project) {
	written := r.Source.Local.Path
	r.folder = repository.Folder(p.Path(written))
	r.shown = filepath.Clean(string(written))
	info, err := os.Stat(string(r.folder))
	if imported := p.Imported(string(r.Name)); errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(imported); err == nil {
			r.folder = repository.Folder(imported)
			r.shown = imported
			return
		}
	}
	var faults yamldoc.Faults
	if at := r.Node.Get("source").Get("local").Where("path"); err != nil {
		faults.Addf(at, "repository %s: %s: %v", r.Name, written, errors.Unwrap(err))
	} else if !info.IsDir() {
		faults.Addf(at, "repository %s: %s is not a folder", r.Name, written)
	}
	r.missing = faults.Err()
}

func (r *run) sourceOptions() repository.Options {
	return repository.Options{
		Path:      r.project.Path,
		Hosts:     r.project.Hosts(),
		SSHConfig: r.project.Path(r.project.Spec.SSHConfig),
		Getenv:    os.Getenv,
		Progress:  r.Progress,
	}
}

// ref is the git branch, tag or commit that gives each module its only version.
func (r *openRepository) ref() string {
	if r.Source.Type != spec.Gitea {
		return ""
	}
	return string(cmp.Or(r.Version, r.Source.Gitea.Branch))
}

// copies returns a module's folders in a local repository.
func (r *openRepository) copies(name spec.Name) ([]repository.Copy, error) {
	if r.missing != nil {
		return nil, r.missing
	}
	if r.isBuiltin() {
		return builtinCopies(name), nil
	}
	copies, err := r.folder.Copies(name)
	return copies, r.wrapError(err)
}

// local returns one of a local repository's folders as a candidate.
func (r *openRepository) local(name spec.Name, c repository.Copy) candidate {
	if r.isBuiltin() {
		folder := project.ModuleFolder{Shown: "builtin:" + string(name), Builtin: name, Version: c.Version}
		return candidate{name: name, repository: r, Release: repository.Release{Version: c.Version}, folder: folder}
	}
	return candidate{
		name:       name,
		repository: r,
		Release:    repository.Release{Version: c.Version},
		folder: project.ModuleFolder{
			Path:  filepath.Join(string(r.folder), c.Path),
			Shown: filepath.Join(r.shown, c.Path),
		},
	}
}

func (r *openRepository) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("repository %s: %w", r.Name, err)
}
