package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// addFiles adds outfit.yaml, the local modules, and the files that those two name, but no credential.
func (e *Export) addFiles() error {
	p := e.project
	own, err := repository.Folder(p.Path(project.ModulesFolder)).Names()
	if err != nil {
		return err
	}
	if e.packer, err = packerOf(p, own); err != nil {
		return err
	}
	var errs []error
	if p.Spec.HoldsCredential() {
		e.gate.Progress.Warn(project.File + " holds a credential, so it is left out; take it across yourself, or write ${env:NAME} in the credential's place")
	} else {
		errs = append(errs, e.addOwn(p.SpecPath))
	}
	for _, repository := range p.Spec.Repositories {
		if repository.Enabled && repository.Source.Type == spec.Local {
			e.addFolder(path.Join(project.ImportedFolder, string(repository.Name)))
		}
	}
	for name, pin := range e.manifest.lock.Modules {
		if pin.Digest == "" && pin.Repository != lockfile.LocalRepository && pin.Repository != lockfile.BuiltinRepository {
			errs = append(errs, e.addTree(p.Modules[spec.Name(name)].Path, path.Join(project.ImportedFolder, pin.Repository, name)))
		}
	}
	for _, name := range own {
		errs = append(errs, e.addOwn(filepath.Join(p.Folder, project.ModulesFolder, string(name))))
	}
	for _, named := range p.NamedFiles() {
		errs = append(errs, e.addOwn(named))
	}
	return errors.Join(errs...)
}

// packerOf spares what the project's modules name, and what any version of some in ./modules does.
func packerOf(p *project.Project, own []spec.Name) (*ignore.Packer, error) {
	var folders []string
	for _, module := range p.Modules {
		if module.Path != "" {
			folders = append(folders, module.Path)
		}
	}
	modules := p.Path(project.ModulesFolder)
	for _, name := range own {
		copies, err := repository.Folder(modules).Copies(name)
		if err != nil {
			return nil, err
		}
		for _, c := range copies {
			folders = append(folders, filepath.Join(modules, c.Path))
		}
	}
	return p.Packer(slices.Compact(slices.Sorted(slices.Values(folders)))...)
}

// addOwn adds a file or tree at its own place in the project.
func (e *Export) addOwn(from string) error {
	name, err := filepath.Rel(e.project.Folder, from)
	if err != nil || name != "." && !mayInclude(name) {
		e.leaveOut(from, "it is outside the project")
		return nil //nolint:nilerr // that has been said
	}
	return e.addTree(from, name)
}

func (e *Export) leaveOut(from, reason string) {
	e.gate.Progress.Warn(fmt.Sprintf("%s is left out, because %s", from, reason))
}

func (e *Export) addFolder(name string) {
	for ; name != "." && e.manifest.Files[name] == (file{}); name = path.Dir(name) {
		e.manifest.Files[name] = file{Mode: 0o755}
	}
}

// addTree follows from itself if it is a link, and no link under it.
func (e *Export) addTree(from, name string) error {
	e.addFolder(path.Dir(name))
	shown, err := filepath.Rel(e.project.Folder, from)
	if err != nil {
		return err
	}
	from, err = filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	omitted, err := e.packer.Omitted(from)
	if err != nil {
		return err
	}
	for _, inside := range omitted {
		e.leftOut = append(e.leftOut, strings.TrimPrefix(shown+"/"+inside, "./"))
	}
	dockerfiles := filesAt(e.project.Dockerfiles())
	secrets := filesAt(e.project.BuildSecretFiles())
	return filepath.WalkDir(from, func(found string, entry fs.DirEntry, err error) error {
		inside := strings.TrimPrefix(found[len(from):], "/")
		at := path.Join(name, inside)
		travels := mayInclude(at) && !omitted.Has(inside)
		switch {
		case err != nil || at == ".": // an image may be composed from the project's whole folder
			return err
		case at == project.File && e.project.Spec.HoldsCredential():
			return nil
		case !travels && entry.IsDir():
			return fs.SkipDir
		case !travels || found == e.path:
			return nil
		case dockerfiles[found]: // its image travels, and stands in wherever the Dockerfile is missing
			return nil
		case secrets[found]:
			e.leaveOut(found, "it is a build secret")
			return nil
		case e.project.IsToken(found):
			e.leaveOut(found, "it is a repository's token")
			return nil
		}
		f, size, err := describe(os.DirFS(filepath.Dir(found)), filepath.Base(found))
		if err != nil {
			return fmt.Errorf("%s: %w", found, err)
		}
		f.Tree = f.isFolder()
		e.manifest.Files[at] = f
		// The project's file always travels, so that a site can go back to it from any bundle.
		if f.Digest != "" && (e.base.Files[at] != f || at == project.File) {
			e.include(f.Digest, size, func() (io.ReadCloser, error) { return os.Open(found) })
		}
		return nil
	})
}

// filesAt returns where some paths lead, and each path itself if it is a link.
func filesAt(paths []string) map[string]bool {
	files := map[string]bool{}
	for _, written := range paths {
		folder, _ := filepath.EvalSymlinks(filepath.Dir(written)) // what leads nowhere is never found
		target, _ := filepath.EvalSymlinks(written)
		files[filepath.Join(folder, filepath.Base(written))] = true
		files[target] = true
	}
	return files
}

// describe returns what is at a name, without following a link.
func describe(files fs.FS, name string) (f file, size int64, err error) {
	info, err := fs.Lstat(files, name)
	switch {
	case err != nil:
		return f, 0, err
	case info.Mode().Type() == fs.ModeSymlink:
		f.Link, err = fs.ReadLink(files, name)
		return f, 0, err
	case info.IsDir():
		return file{Mode: resource.ModeOf(info.Mode().Perm())}, 0, nil
	case !info.Mode().IsRegular():
		return f, 0, errors.New("it is neither a file, a folder nor a link")
	}
	content, err := files.Open(name)
	if err != nil {
		return f, 0, err
	}
	defer content.Close()
	f.Mode = resource.ModeOf(info.Mode().Perm())
	f.Digest, err = digest.FromReader(content)
	return f, info.Size(), err
}
