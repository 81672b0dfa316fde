package handlers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// containerSpec puts r's container into the engine's terms, and writes its hosts file.
func containerSpec(ctx context.Context, node machine.Writer, r resource.Resource, c resource.Container) (engine.Spec, error) {
	image, err := node.Image(c.Image.Digest)
	if err != nil {
		return engine.Spec{}, err
	}
	root := node.Root()
	module, name := resource.SplitID(r.ID)
	spec := engine.Spec{
		Container:      c,
		Name:           root.ContainerName(r.ID),
		ImageTag:       image.Tag,
		PrivateNetwork: root.NetworkName(module),
		Alias:          name,
		Reserved:       node.Declaration().Reserved,
		Restart:        resource.Is[*resource.Container](r),
		SharedLabels:   map[string]string{machine.ProjectLabel: node.Declaration().Project, machine.ModuleLabel: module},
		OwnLabels:      map[string]string{machine.ImageLabel: c.Image.String(), machine.SpecLabel: resource.Fingerprint(r.Body).String()},
	}
	if spec.Restart && root == "" {
		spec.OwnLabels[machine.BootLabel] = "true"
	}
	spec.Volumes, err = engineMounts(root, r, image)
	if err != nil {
		return spec, err
	}
	spec.Env, err = fillEnv(node, c.Env, r.Secrets())
	if err != nil {
		return spec, err
	}
	err = mountHosts(ctx, node, &spec)
	return spec, err
}

// engineMounts returns r's mounts, and those that only its image declares, by real paths and the engine's names.
func engineMounts(root machine.Root, r resource.Resource, image machine.Image) ([]resource.Volume, error) {
	mounts := slices.Concat(r.Volumes(), volume.Implicit(r, volume.Targets(image.Config.Config.Volumes)))
	for i, mount := range mounts {
		switch {
		case strings.Contains(string(mount.Target), ":"):
			return nil, fmt.Errorf("the image declares the volume %q, which can't be mounted", mount.Target)
		case mount.Named():
			mounts[i].Source = cmp.Or(r.VolumeNames()[mount.Source], root.VolumeName(r.Module(), mount.Source))
		default:
			mounts[i].Source = root.Real(mount.Source)
		}
	}
	return mounts, nil
}

// fillEnv returns the variables with their secrets filled in.
func fillEnv(node machine.Reader, env map[resource.EnvName]string, secrets []resource.Secret) (map[resource.EnvName]string, error) {
	filled := maps.Clone(env)
	for name, written := range env {
		value, err := resource.FillSecrets(written, name, secrets, node.OpenSecret)
		if err != nil {
			return nil, err
		}
		if strings.ContainsRune(value, 0) {
			return nil, fmt.Errorf("%s would hold a NUL, which only a file can", name)
		}
		filled[name] = value
	}
	return filled, nil
}
