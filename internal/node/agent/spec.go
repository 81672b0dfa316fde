package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Outfit's labels.
const (
	projectLabel  = resource.LabelPrefix + "project"
	moduleLabel   = resource.LabelPrefix + "module"
	resourceLabel = resource.LabelPrefix + "resource"
	imageLabel    = resource.LabelPrefix + "image"
	specLabel     = resource.LabelPrefix + "spec"
	bootLabel     = resource.LabelPrefix + "boot"
)

// rootSuffix keeps apart the nodes with a root that share one engine.
func (n *node) rootSuffix() string {
	if n.host.Root == "" {
		return ""
	}
	return "-" + shortHash(n.host.Root)
}

func shortHash(text string) string { return digest.FromString(text).Encoded()[:8] }

// engineName names a network, container or volume. A module's name holds no underscore,
// so two modules never arrive at the same one.
func (n *node) engineName(module string, rest ...string) string {
	return strings.Join(append([]string{"outfit" + n.rootSuffix(), module}, rest...), "_")
}

func (n *node) containerName(id string) string {
	module, name, _ := strings.Cut(id, ".")
	return n.engineName(module, name)
}

// specOf puts a container into the engine's terms.
func (w *work) specOf(r resource.Resource, c resource.Container) (engine.Spec, error) {
	module, alias, _ := strings.Cut(r.ID, ".")
	_, longRunning := r.Body.(*resource.Container)
	spec := engine.Spec{
		Container: c, Name: w.containerName(r.ID), ImageTag: w.imageTag(c.Image.Digest),
		PrivateNetwork: w.engineName(module), Alias: alias, Restart: longRunning,
		Owner: map[string]string{projectLabel: w.Declaration.Project, moduleLabel: module},
		Marks: map[string]string{resourceLabel: r.ID, imageLabel: c.Image.String(), specLabel: resource.Fingerprint(r.Body).String()},
	}
	if longRunning && w.host.Root == "" {
		spec.Marks[bootLabel] = "true"
	}
	unnamed, err := w.unnamedVolumes(alias, c)
	if err != nil {
		return spec, err
	}
	spec.Volumes = slices.Concat(c.Volumes, unnamed)
	for i, volume := range spec.Volumes {
		if volume.Named() {
			spec.Volumes[i].Source = w.engineName(module, volume.Source)
		} else {
			spec.Volumes[i].Source = w.host.Real(volume.Source)
		}
	}
	if spec.Env, err = w.secrets.env(c.Env, r.Secrets()); err != nil {
		return spec, err
	}
	return spec, w.giveNames(r.ID, &spec)
}

// missingMounts finds a slip of the pen or a disk that isn't mounted, which an engine
// would hide by making an empty folder.
func (n *node) missingMounts(r resource.Resource) []resource.Path {
	var missing []resource.Path
	for _, source := range r.Mounts() {
		if _, err := os.Stat(n.host.Real(string(source))); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, source)
		}
	}
	return missing
}

// unnamedVolumes names the volumes that only the image declares. Left to the engine, each
// new container would get an empty one, and the data would seem lost.
func (w *work) unnamedVolumes(id string, c resource.Container) ([]resource.Volume, error) {
	runnable, err := w.runnable(c.Image.Digest)
	if err != nil {
		return nil, err
	}
	var volumes []resource.Volume
	for _, declared := range slices.Sorted(maps.Keys(runnable.Config.Config.Volumes)) {
		target := resource.Location(path.Clean("/" + declared))
		mounted := slices.ContainsFunc(slices.Concat(c.Volumes, volumes), func(v resource.Volume) bool { return v.Target == target }) ||
			slices.ContainsFunc(c.Tmpfs, func(t resource.Tmpfs) bool { return t.Target == target })
		if strings.Contains(declared, ":") {
			return nil, fmt.Errorf("the image declares the volume %q, which can't be mounted", declared)
		} else if !mounted {
			volumes = append(volumes, resource.Volume{Source: id + "." + shortHash(string(target)), Target: target})
		}
	}
	return volumes, nil
}
