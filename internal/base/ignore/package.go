package ignore

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Named is what a module or a project asks for by name, and so travels whatever git ignores. Its paths are absolute.
type Named struct {
	// Whole are files, and folders with all that is in them.
	Whole []string
	// Copied are files and folders that go into an image. Of a folder, only what the image gets is named.
	Copied []string
	// Contexts are those of builds. Of each, only what the builder gets is named.
	Contexts []Context
}

// Packer tells what stays out of a published module or a bundle.
type Packer struct {
	project string
	// The paths in these have no links on the way. leadsToNamed has the folders above those in the other two.
	whole        map[string]bool
	copied       map[string][]Omitted
	leadsToNamed map[string]bool
}

// NewPacker takes the project's folder, whose .gitignore counts even if it is in no repository.
func NewPacker(project string, named Named) (*Packer, error) {
	p := &Packer{whole: map[string]bool{}, copied: map[string][]Omitted{}, leadsToNamed: map[string]bool{}}
	p.project, _ = filepath.EvalSymlinks(project) // a module may be published with no project
	for _, path := range named.Whole {
		p.addWhole(p.follow(path))
	}
	for _, written := range named.Copied {
		path := p.follow(written)
		if !isFolder(path) {
			p.addWhole(path)
			continue
		}
		omitted, err := FromImage(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", written, err)
		}
		p.copied[path] = append(p.copied[path], omitted)
		p.addWhole(p.follow(filepath.Join(path, dockerignore)))
	}
	return p, p.addContexts(named.Contexts)
}

func (p *Packer) addContexts(contexts []Context) error {
	for _, c := range contexts {
		p.addWhole(p.follow(c.Dockerfile))
		p.addWhole(p.follow(c.IgnoreFile()))
		c.Folder = p.follow(c.Folder)
		if !isFolder(c.Folder) {
			continue
		}
		omitted, _, err := c.Omitted()
		if err != nil {
			return fmt.Errorf("%s: %w", c.Folder, err)
		}
		p.copied[c.Folder] = append(p.copied[c.Folder], omitted)
	}
	return nil
}

func (p *Packer) addWhole(path string) {
	p.whole[path] = true
	for folder := filepath.Dir(path); !p.leadsToNamed[folder]; folder = filepath.Dir(folder) {
		p.leadsToNamed[folder] = true
	}
}

// follow returns where a path leads. It names each link on the way, since the path would break without it.
func (p *Packer) follow(path string) string {
	if path == filepath.Dir(path) {
		return path
	}
	path = filepath.Join(p.follow(filepath.Dir(path)), filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil {
		return path
	}
	if p.whole[path] { // it has been followed, or it is part of a loop
		if end, err := filepath.EvalSymlinks(path); err == nil {
			return end
		}
		return path
	}
	p.addWhole(path)
	return p.follow(resolve(filepath.Dir(path), target))
}

// Omitted returns what stays out of a folder: what git ignores, .git and .env*, and what stays out of the
// images that it goes into. For a file that is nothing.
func (p *Packer) Omitted(folder string) (Omitted, error) {
	folder, err := filepath.EvalSymlinks(folder)
	if err != nil || !isFolder(folder) || p.whole[folder] {
		return nil, err
	}
	git := NewGit(folder, p.project)
	return omittedFrom(folder, func(path string, isFolder bool) (verdict, error) {
		if p.whole[path] {
			return keep, nil
		}
		kept, err := p.keeps(git, folder, path, isFolder)
		switch {
		case kept:
			return keepAndSearch, err
		case p.leadsToNamed[path]:
			return omitAndSearch, err
		default:
			return omit, err
		}
	})
}

func (p *Packer) keeps(git *Git, root, path string, isFolder bool) (bool, error) {
	barredFromImage := false
	for folder, readings := range p.copied {
		if name, inside := within(folder, path); inside {
			if slices.ContainsFunc(readings, func(omitted Omitted) bool { return !omitted.Has(name) }) {
				return true, nil
			}
			barredFromImage = true
		}
	}
	for above := path; above != root; above = filepath.Dir(above) {
		if isPrivate(filepath.Base(above)) {
			return false, nil
		}
	}
	ignored, err := git.Ignores(path, isFolder)
	return !ignored && !barredFromImage, err
}
