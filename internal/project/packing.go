package project

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project/spec"
)

// Packer returns what tells which files stay out when the project, or the modules in some folders, are
// packed. The files that either names stay in.
func (p *Project) Packer(moduleFolders ...string) (*ignore.Packer, error) {
	var named ignore.Named
	for _, folder := range moduleFolders {
		nameModuleFiles(folder, &named)
	}
	for _, module := range p.Modules { // a node's settings may choose other sources than the defaults do
		nameSources(module, &named)
	}
	if p.Modules != nil {
		named.Whole = append(named.Whole, p.settingFiles()...)
		for _, i := range p.Images() {
			nameInputs(i.Folder, i.Inputs(i.Variant), &named)
		}
	}
	return ignore.NewPacker(p.Folder, named)
}

// nameInstalledFiles returns the module, or nil. It passes over its faults, which validating it reports.
func nameInstalledFiles(folder string, named *ignore.Named) *render.Module {
	named.Whole = append(named.Whole, filepath.Join(folder, pack.Manifest))
	var ignored yamldoc.Faults
	module := ModuleFolder{Path: folder}.Read(&ignored)
	if module == nil {
		return nil
	}
	render.Alone(module.Name, *module, nil, &ignored)
	nameSources(*module, named)
	for _, entry := range module.Install { // rendering skips an entry that needs a setting with no default
		if source := entry.Get("source"); source != nil && source.Text != "" {
			named.Whole = append(named.Whole, filepath.Join(folder, source.Text))
		}
	}
	return module
}

func nameModuleFiles(folder string, named *ignore.Named) {
	module := nameInstalledFiles(folder, named)
	if module == nil {
		return
	}
	for _, image := range module.Images {
		if image.From != nil && image.From.IsOnDisk() {
			named.Whole = append(named.Whole, Resolve(folder, image.From.Location))
		}
		if image.Build != nil {
			// A context around the module says nothing of what the module needs.
			if c := contextOf(folder, image.Build); strings.HasPrefix(c.Folder+"/", folder+"/") {
				c.IsBarred = func(path string) bool { return slices.Contains(ownNames, filepath.Base(path)) }
				named.Contexts = append(named.Contexts, c)
			}
		}
		for _, variant := range image.Variants {
			nameInputs(folder, image.Inputs(variant), named)
		}
	}
}

func nameSources(module render.Module, named *ignore.Named) {
	if module.Sources == nil {
		return
	}
	for _, name := range module.Sources() {
		named.Whole = append(named.Whole, filepath.Join(module.Path, name))
	}
}

func nameInputs(folder string, inputs []spec.Input, named *ignore.Named) {
	for _, input := range inputs {
		if input.File != "" {
			named.Copied = append(named.Copied, Resolve(folder, input.File))
		} else if input.Image.IsOnDisk() {
			named.Whole = append(named.Whole, Resolve(folder, input.Image.Location))
		}
	}
}
