package project

import (
	"os"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/project/spec"
)

// NamedFiles returns the absolute paths of the files that the project can't do without,
// beside its modules: keys, VEX and CA files, ssh_config, and what images are composed from.
func (p *Project) NamedFiles() []string {
	paths := p.settingFiles()
	for _, i := range p.Images() {
		for _, input := range i.Inputs(i.Variant) {
			path := Resolve(i.Folder, input.File)
			inModule := i.Folder != p.Folder && strings.HasPrefix(path+"/", i.Folder+"/")
			if !inModule {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}

// settingFiles returns the named files that no image is made from.
func (p *Project) settingFiles() []string {
	paths := []string{p.Path(p.Spec.SSHConfig)}
	for _, stated := range p.Spec.Registries {
		paths = append(paths, p.Path(stated.CAFile))
	}
	for _, signer := range p.Signers {
		paths = append(paths, p.Path(signer.Key))
	}
	for _, file := range p.Spec.Gate.VEX {
		paths = append(paths, p.Path(file))
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// IsToken reports whether a file is at some repository's auth_token_path.
func (p *Project) IsToken(path string) bool {
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(p.Spec.Repositories, func(r spec.Repository) bool {
		written, _ := r.Source.TokenPath().Fill(os.Getenv) // one that can't be filled names no file
		token, err := os.Stat(p.Path(spec.LocalPath(written)))
		return err == nil && os.SameFile(info, token)
	})
}
