package enginetest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// volume keeps its files under its Path, or in memory if it has none.
type volume struct {
	engine.Volume
	files files
}

func (f *Fake) createVolumes(spec engine.Spec) {
	for _, mount := range spec.Volumes {
		if !mount.Named() || f.volumes[mount.Source] != nil {
			continue
		}
		v := &volume{Volume: engine.Volume{Name: mount.Source, Labels: spec.SharedLabels}, files: files{}}
		if f.VolumeFolder != "" {
			v.Path = filepath.Join(f.VolumeFolder, v.Name)
			imagetest.Check(os.MkdirAll(v.Path, 0o700))
		}
		f.volumes[v.Name] = v
	}
}

// Volumes implements engine.Engine.
func (f *Fake) Volumes(context.Context) ([]engine.Volume, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var volumes []engine.Volume
	for _, v := range f.volumes {
		volumes = append(volumes, v.Volume)
	}
	return volumes, nil
}

// CreateVolume implements engine.Engine.
func (f *Fake) CreateVolume(ctx context.Context, name string) error {
	return f.change(ctx, "create volume", name, func() error {
		var spec engine.Spec
		spec.Volumes = []resource.Volume{{Source: name}}
		f.createVolumes(spec)
		return nil
	})
}

// RemoveVolume implements engine.Engine.
func (f *Fake) RemoveVolume(ctx context.Context, name string) error {
	return f.change(ctx, "remove volume", name, func() error {
		for user, c := range f.containers {
			if slices.ContainsFunc(c.listedMounts(), func(m engine.Mount) bool { return m.Volume == name }) {
				return fmt.Errorf("the container %s has the volume", user)
			}
		}
		v := f.volumes[name]
		delete(f.volumes, name)
		if v == nil || v.Path == "" {
			return nil
		}
		return os.RemoveAll(v.Path)
	})
}

// AllContainers implements engine.Engine.
func (f *Fake) AllContainers(context.Context) ([]engine.Summary, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var all []engine.Summary
	for name, c := range f.containers {
		all = append(all, engine.Summary{Name: name, Image: c.spec.ImageTag, Labels: c.labels(), Mounts: c.listedMounts()})
	}
	return all, nil
}

func (c *container) listedMounts() []engine.Mount {
	var mounts []engine.Mount
	for _, mount := range c.spec.Volumes {
		if mount.Named() {
			mounts = append(mounts, engine.Mount{Volume: mount.Source, Writable: !mount.ReadOnly()})
		} else {
			mounts = append(mounts, engine.Mount{Path: mount.Source, Writable: !mount.ReadOnly()})
		}
	}
	return mounts
}

// locate returns the files in memory that a container's path is among, and its name there. For
// a path on disk, it returns no files and the real path.
func (f *Fake) locate(c *container, p string) (files, string) {
	var deepest resource.Volume
	for _, mount := range c.spec.Volumes {
		if resource.Path(p).Within(resource.Path(mount.Target)) && len(mount.Target) > len(deepest.Target) {
			deepest = mount
		}
	}
	below := strings.TrimPrefix(p, string(deepest.Target))
	switch v := f.volumes[deepest.Source]; {
	case deepest.Source == "":
		return c.files, p
	case v == nil:
		return nil, filepath.Join(deepest.Source, below)
	case v.Path != "":
		return nil, filepath.Join(v.Path, below)
	default:
		return v.files, below
	}
}

func (f *Fake) touch(c *container, p string) {
	if memory, name := f.locate(c, p); memory != nil {
		memory[name] = true
	} else if !f.exists(c, p) {
		imagetest.WriteFile(name, nil)
	}
}

func (f *Fake) exists(c *container, p string) bool {
	memory, name := f.locate(c, p)
	if memory != nil {
		return memory[name]
	}
	_, err := os.Lstat(name)
	return err == nil
}
