package project

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/project/spec"
)

// Override is an entry for outfit.yaml's images that the command line gives.
type Override struct {
	// Name is MODULE/KEY.
	Name string
	// Reference is as outfit.yaml is to have it.
	Reference string
}

// ParseOverrides reads values of --image, for the project in a folder.
func ParseOverrides(folder string, values []string) ([]Override, error) {
	var overrides []Override
	for _, value := range values {
		name, reference, _ := strings.Cut(strings.TrimSpace(value), "=")
		module, key, _ := strings.Cut(name, "/")
		if module == "" || key == "" || reference == "" || placeholder.In(reference) {
			return nil, fault.Invalid.Errorf("--image takes MODULE/KEY=REF, as in shop/app=ghcr.io/acme/shop:v2, not %q", value)
		}
		source, err := oci.ParseSource(reference)
		if err := errors.Join(new(spec.GateName).UnmarshalText([]byte(name)), err); err != nil {
			return nil, fault.Invalid.Errorf("--image %s: %w", name, err)
		}
		if slices.ContainsFunc(overrides, func(o Override) bool { return o.Name == name }) {
			return nil, fault.Invalid.Errorf("--image names %s twice", name)
		}
		// A path on the command line starts here, and one in outfit.yaml in the project's folder.
		if source.IsOnDisk() && !filepath.IsAbs(source.Location) && !strings.HasPrefix(source.Location, "~") {
			source.Location, err = filepath.Rel(FromHere(folder), FromHere(source.Location))
			if err != nil {
				return nil, err
			}
			reference = source.String()
		}
		overrides = append(overrides, Override{Name: name, Reference: reference})
	}
	return overrides, nil
}

// overriding keeps a project's changes to outfit.yaml and the lock in memory, until SaveOverrides.
type overriding struct {
	overrides    []Override
	read, edited []byte
	// lock is nil until one is written. formerLock is nil if there was no file.
	lock       *lockfile.Lock
	formerLock []byte
	saved      bool
	// recipes are the images whose definitions in outfit.yaml the overrides replace.
	recipes []string
}

func newOverriding(read []byte, overrides []Override) (*overriding, error) {
	o := &overriding{overrides: overrides, read: read, edited: read}
	for _, override := range overrides {
		var faults yamldoc.Faults
		present := yamldoc.Parse(File, o.edited, &faults).Get("images").Get(override.Name)
		if len(faults) > 0 {
			return nil, faults.Err()
		}
		path := []string{"images", override.Name}
		if present.Has("from") {
			path = append(path, "from")
		} else if len(present.Entries()) > 0 {
			o.recipes = append(o.recipes, override.Name)
		}
		edited, err := yamldoc.Set(File, o.edited, path, override.Reference)
		if err != nil {
			hint := fmt.Sprintf("nothing was written; put %s under images yourself, and apply", yamldoc.Record{{Key: override.Name, Value: override.Reference}})
			return nil, fault.WithHint(fault.Invalid.Errorf("%w", err), hint)
		}
		o.edited = edited
	}
	return o, nil
}

// Overrides reports whether the command line has given an image its source.
func (p *Project) Overrides(name string) bool {
	return p.overriding != nil && slices.ContainsFunc(p.overriding.overrides, func(o Override) bool { return o.Name == name })
}

// OverriddenRecipes names the images that outfit.yaml itself composed or built, and no longer will.
func (p *Project) OverriddenRecipes() []string {
	if p.overriding == nil {
		return nil
	}
	return p.overriding.recipes
}

// ModuleImageNames returns each MODULE/KEY, in order.
func (p *Project) ModuleImageNames() (names []string) {
	for name, module := range p.Modules {
		if module.Module == nil { // it couldn't be read
			continue
		}
		for key := range module.Images {
			names = append(names, string(name)+"/"+string(key))
		}
	}
	slices.Sort(names)
	return names
}

// CheckOverrides refuses one that names no image of a module. It comes once the modules are loaded.
func (p *Project) CheckOverrides() error {
	if p.overriding == nil {
		return nil
	}
	known := p.ModuleImageNames()
	for _, override := range p.overriding.overrides {
		module, key, _ := strings.Cut(override.Name, "/")
		switch {
		case !slices.Contains(known, override.Name):
			err := fault.Invalid.Errorf("--image: the project has no module %s with an image %q%s", module, key, text.Suggest(override.Name, known))
			if len(known) == 0 {
				return err
			}
			return fault.WithHint(err, "its modules' images are "+text.Some(known))
		case len(p.Modules[spec.Name(module)].Images[spec.ImageName(key)].Matrix) > 0:
			return fault.Invalid.Errorf("--image: %s is a matrix, which can't be replaced", override.Name)
		}
	}
	return nil
}

// SaveOverrides writes outfit.yaml and the lock, if the command line has overridden an image.
func (p *Project) SaveOverrides() error {
	o := p.overriding
	if o == nil || o.saved {
		return nil
	}
	var err error
	o.formerLock, err = readDocument(p.LockPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := p.ReplaceSpec(o.read, o.edited); err != nil {
		return err
	}
	o.saved = true
	if o.lock == nil {
		return nil
	}
	return p.WriteLock(*o.lock)
}

// UndoOverrides puts back what SaveOverrides replaced, and reports whether that was anything.
func (p *Project) UndoOverrides() (bool, error) {
	o := p.overriding
	if o == nil || !o.saved || o.lock == nil && bytes.Equal(o.read, o.edited) {
		return false, nil
	}
	if err := p.ReplaceSpec(o.edited, o.read); err != nil {
		return false, err
	}
	o.saved = false
	if o.formerLock == nil {
		return true, os.RemoveAll(p.LockPath)
	}
	return true, atomicfile.WriteFile(p.LockPath, o.formerLock, 0o644)
}

// holdsLockBack reports whether the lock is to stay in memory.
func (p *Project) holdsLockBack() bool { return p.overriding != nil && !p.overriding.saved }
