package module

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/secret/detect"
)

const destinationForms = "oci://HOST/NAMESPACE, http-layout:FOLDER or local:FOLDER"

// maxKeyFileBytes spares built programs, which often hold a library's sample key.
const maxKeyFileBytes = 64 << 10

// Publication is a version that a repository has.
type Publication struct {
	Name    spec.Name       `json:"name"`
	Version version.Version `json:"version"`
	Digest  digest.Digest   `json:"digest"`
	To      string          `json:"to"`
	// Published is false if the very same content was there already.
	Published bool `json:"published"`
	// LeftOut are the paths in the module's folder that weren't packed.
	LeftOut []string `json:"left_out"`
}

// Publish validates and packs a module, and adds it to a repository. module is a name in
// ./modules or a folder, and to is one of the project's repositories or a place.
func Publish(ctx context.Context, p *project.Project, module, to string, options Options) (Publication, error) {
	r := &run{Options: options, project: p}
	destination, err := r.destination(to)
	if err != nil {
		return Publication{}, err
	}
	folder := locate(p, module)
	if inside, isFolder := folderOf(destination); isFolder && strings.HasPrefix(inside+"/", folder.Path+"/") {
		return Publication{}, fault.Invalid.Errorf("%s lies inside the module, and would become part of it; publish to another folder",
			to)
	}
	omitted, err := omittedFrom(p, folder)
	if err != nil {
		return Publication{}, err
	}
	for _, name := range omitted {
		options.Progress.Note("left out " + name)
	}
	packed, err := packFolder(p, folder, omitted)
	if err != nil {
		return Publication{}, err
	}
	result := Publication{
		Name:    packed.Summary.Name,
		Version: packed.Summary.Version,
		Digest:  packed.Digest,
		To:      to,
		LeftOut: append([]string{}, omitted...),
	}
	existing, err := destination.Publish(ctx, packed)
	if err != nil {
		return result, fmt.Errorf("publishing %s %s to %s: %w", result.Name, result.Version, to, err)
	}
	result.Published = existing == ""
	if !result.Published && existing != packed.Digest {
		return result, fault.WithHint(fault.Invalid.Errorf("%s already has %s %s with other content, and a published version is never overwritten\n  there: %s\n  here:  %s",
			to, result.Name, result.Version, existing, packed.Digest), "raise the version in "+pack.Manifest)
	}
	// Drop the cached listings, or this project wouldn't see the version until its cache_ttl had passed.
	return result, os.RemoveAll(p.ModuleListings())
}

func folderOf(destination repository.Destination) (string, bool) {
	layout, isLayout := destination.(repository.Layout)
	local, isLocal := destination.(repository.Folder)
	return string(layout) + string(local), isLayout || isLocal
}

func locate(p *project.Project, module string) project.ModuleFolder {
	shown := filepath.Join(project.ModulesFolder, module)
	if _, err := os.Stat(filepath.Join(p.Folder, shown)); err == nil && new(spec.Name).UnmarshalText([]byte(module)) == nil {
		return project.ModuleFolder{Path: filepath.Join(p.Folder, shown), Shown: shown}
	}
	if filepath.Base(module) == pack.Manifest {
		module = filepath.Dir(module)
	}
	return project.ModuleFolder{Path: project.FromHere(module), Shown: filepath.Clean(module)}
}

func omittedFrom(p *project.Project, folder project.ModuleFolder) (ignore.Omitted, error) {
	if _, err := os.Stat(filepath.Join(folder.Path, pack.Manifest)); err != nil {
		return nil, fault.WithHint(fault.Invalid.Errorf("there is no %s in %s", pack.Manifest, folder.Shown),
			"name a module in ./modules, or the folder that holds its "+pack.Manifest+", such as modules/web/1.0.0")
	}
	packer, err := p.Packer(folder.Path)
	if err != nil {
		return nil, err
	}
	return packer.Omitted(folder.Path)
}

func packFolder(own *project.Project, folder project.ModuleFolder, omitted ignore.Omitted) (repository.Package, error) {
	var packed bytes.Buffer
	if _, err := pack.Pack(&packed, folder.Path, omitted); err != nil {
		return repository.Package{}, fmt.Errorf("packing %s: %w", folder.Shown, err)
	}
	// What is validated is what others will get, without the files that packing leaves out.
	p := repository.Package{Archive: packed.Bytes()}
	var err error
	p.Digest, err = pack.Extract(&packed, os.TempDir(), func(unpacked string, _ digest.Digest) error {
		var faults yamldoc.Faults
		if module := (project.ModuleFolder{Path: unpacked, Shown: folder.Shown}).Read(&faults); module != nil {
			p.Summary = module.Summary
			module.RefuseOutsidePaths(&faults)
			render.Alone(module.Name, *module, nil, &faults)
		}
		return cmp.Or(faults.Err(), refusePrivateKeys(unpacked, own.PrivacyIn(folder.Path)))
	})
	return p, err
}

// refusePrivateKeys stops a key that its owner keeps private from reaching everyone who can read the repository.
func refusePrivateKeys(unpacked string, whyPrivate func(name string) string) error {
	files := os.DirFS(unpacked)
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || whyPrivate == nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Size() > maxKeyFileBytes {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if err != nil || !detect.HoldsKey(content) || whyPrivate(name) == "" {
			return err
		}
		return fault.WithHint(fault.Invalid.Errorf("%s holds a key, and is private: %s; publishing would give it to everyone who can read the repository",
			name, whyPrivate(name)), "make it a supplied secret, as docs/secrets.md shows; if it is meant to be public, let git track it and everyone read it")
	})
}

func (r *run) destination(to string) (repository.Destination, error) {
	scheme, place, isPlace := strings.Cut(to, ":")
	switch {
	case !isPlace:
		return r.namedDestination(to)
	case place == "":
	case scheme == "local":
		return repository.Folder(project.FromHere(place)), nil
	case scheme == "http-layout":
		return repository.Layout(project.FromHere(place)), nil
	case scheme == "oci":
		stated := spec.OCISource{TLSEnabled: true}
		host, namespace, _ := strings.Cut(strings.TrimPrefix(place, "//"), "/")
		if stated.Registry.UnmarshalText([]byte(host)) == nil && stated.Namespace.UnmarshalText([]byte(namespace)) == nil {
			return r.registryDestination(stated)
		}
	}
	// The text isn't repeated, because it may hold a password.
	return nil, fault.Invalid.Errorf("--to takes a repository's name, %s", destinationForms)
}

func (r *run) namedDestination(name string) (repository.Destination, error) {
	stated := r.project.Spec.Repositories
	i := slices.IndexFunc(stated, func(repository spec.Repository) bool { return string(repository.Name) == name })
	if i < 0 {
		var known []string
		for _, repository := range stated {
			known = append(known, string(repository.Name))
		}
		return nil, fault.WithHint(fault.Invalid.Errorf("there is no repository %q%s", name, text.Suggest(name, known)),
			"--to also takes "+destinationForms)
	}
	switch from := stated[i].Source; {
	case !stated[i].Enabled:
		return nil, fault.Invalid.Errorf("repository %s isn't enabled", name)
	case from.Type == spec.OCI:
		return r.registryDestination(*from.OCI)
	case from.Type == spec.Local:
		return repository.Folder(r.project.Path(from.Local.Path)), nil
	case from.Type == spec.HTTP:
		return nil, fault.WithHint(fault.Invalid.Errorf("repository %s is on a web server, which takes no uploads", name),
			"publish into the folder that it serves, with --to http-layout:FOLDER")
	default:
		return nil, fault.WithHint(fault.Invalid.Errorf("repository %s is on a git server, where a version is a tag", name),
			"commit the module to its git repository, and push a tag such as v1.2.0")
	}
}

func (r *run) registryDestination(stated spec.OCISource) (repository.Destination, error) {
	if r.Offline {
		return nil, fault.Invalid.Errorf("publishing to %s: %w", stated.Registry, errOffline)
	}
	return repository.NewOCI(stated, r.sourceOptions()), nil
}
