package handlers

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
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
		Restart:        resource.Is[*resource.Container](r),
		SharedLabels:   map[string]string{machine.ProjectLabel: node.Declaration().Project, machine.ModuleLabel: module},
		OwnLabels:      map[string]string{machine.ImageLabel: c.Image.String(), machine.SpecLabel: resource.Fingerprint(r.Body).String()},
	}
	if spec.Restart && root == "" {
		spec.OwnLabels[machine.BootLabel] = "true"
	}
	anonymous, err := anonymousVolumes(name, c, image)
	if err != nil {
		return spec, err
	}
	spec.Volumes = slices.Concat(c.Volumes, anonymous)
	for i, volume := range spec.Volumes {
		if volume.Named() {
			spec.Volumes[i].Source = root.VolumeName(module, volume.Source)
		} else {
			spec.Volumes[i].Source = root.Real(volume.Source)
		}
	}
	spec.Env, err = fillEnv(node, c.Env, r.Secrets())
	if err != nil {
		return spec, err
	}
	err = mountHosts(ctx, node, &spec)
	return spec, err
}

// anonymousVolumes names the volumes that only the image declares. Left to the engine, each
// new container would get an empty one, and the data would seem lost.
func anonymousVolumes(containerName string, c resource.Container, image machine.Image) ([]resource.Volume, error) {
	mounted := map[resource.Location]bool{}
	for _, volume := range c.Volumes {
		mounted[volume.Target] = true
	}
	for _, tmpfs := range c.Tmpfs {
		mounted[tmpfs.Target] = true
	}
	var volumes []resource.Volume
	for _, declared := range slices.Sorted(maps.Keys(image.Config.Config.Volumes)) {
		if strings.Contains(declared, ":") {
			return nil, fmt.Errorf("the image declares the volume %q, which can't be mounted", declared)
		}
		target := resource.Location(path.Clean("/" + declared))
		if !mounted[target] {
			mounted[target] = true
			volumes = append(volumes, resource.Volume{Source: containerName + "." + machine.ShortHash(string(target)), Target: target})
		}
	}
	return volumes, nil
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
