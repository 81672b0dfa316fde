// Package volume decides where containers keep their data. It works out which of the engine's volumes
// each declared one is, and finds the mounts that would start without their data or share it with a stranger.
//
// A folder of the node that a container writes, or that a module declares for its data, counts as a volume too.
package volume

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/resource"
)

// Volume is one place that holds data, and how resources use it.
type Volume struct {
	// Source is its name in the engine, or a folder's path.
	Source string `json:"source"`
	Module string `json:"module"`
	// Name is what its module calls it. A folder has none.
	Name string `json:"name,omitempty"`
	// Implicit means that only an image declares it, so Outfit made its name up.
	Implicit bool `json:"implicit,omitempty"`
	// Former are the Keys that it had before.
	Former []string `json:"former,omitempty"`
	// Mounts are its present ones, or else its last.
	Mounts []Mount `json:"mounts,omitempty"`
	// Release is the number of the last release that found it in use, or put it to use.
	Release int `json:"release,omitempty"`
	// Engine is the one that had it then. A folder has none.
	Engine string `json:"engine,omitempty"`
}

// Mount is one resource's use of a volume.
type Mount struct {
	Resource string `json:"resource"`
	// Target and Image are empty for a directory resource.
	Target resource.Location `json:"target,omitempty"`
	Image  digest.Digest     `json:"image,omitempty"`
	// ImageVolume means that the image declares a volume at the target.
	ImageVolume bool `json:"image_volume,omitempty"`
	ReadOnly    bool `json:"read_only,omitempty"`
}

// Module returns the name of the resource's module.
func (m Mount) Module() string {
	module, _ := resource.SplitID(m.Resource)
	return module
}

func (m Mount) writes() bool { return m.Target != "" && !m.ReadOnly }

// IsFolder reports whether v is a path of the node, rather than one of the engine's volumes.
func (v Volume) IsFolder() bool { return strings.HasPrefix(v.Source, "/") }

// Key is MODULE/NAME, or a folder's path.
func (v Volume) Key() string {
	if v.IsFolder() {
		return v.Source
	}
	return v.Module + "/" + v.Name
}

// Label is what users know v by. For an implicit volume that is its container and its path there.
func (v Volume) Label() string {
	if v.Implicit && len(v.Mounts) > 0 {
		return v.Mounts[0].Resource + ":" + string(v.Mounts[0].Target)
	}
	return v.Key()
}

// Kind is "volume" or "folder".
func (v Volume) Kind() string {
	if v.IsFolder() {
		return "folder"
	}
	return "volume"
}

// After returns v as the successor of an earlier record of the same source, whose names it remembers.
func (v Volume) After(earlier Volume) Volume {
	if earlier.Source == "" {
		return v
	}
	former := slices.Concat(v.Former, earlier.Former, []string{earlier.Key()})
	slices.Sort(former)
	v.Former = slices.DeleteFunc(slices.Compact(former), func(key string) bool { return key == v.Key() })
	v.Release = max(v.Release, earlier.Release)
	return v
}

// Namer returns the engine's default name for a module's volume.
type Namer func(module, name string) string

// ImplicitName returns the name of the volume that an image declares for the resource with an id.
func ImplicitName(id string, target resource.Location) string {
	_, name := resource.SplitID(id)
	return name + "." + digest.FromString(string(target)).Encoded()[:8]
}

// Targets returns the paths of the volumes in an image's configuration, in order.
func Targets(declared map[string]struct{}) []resource.Location {
	var targets []resource.Location
	for written := range maps.Keys(declared) {
		targets = append(targets, resource.Location(path.Clean("/"+written)))
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// Implicit returns the mounts for those of an image's volumes that r puts nothing else on. Left to the
// engine, each new container would get an empty one.
func Implicit(r resource.Resource, imageVolumes []resource.Location) []resource.Volume {
	taken := map[resource.Location]bool{}
	for _, mounted := range r.Volumes() {
		taken[mounted.Target] = true
	}
	if container, isContainer := r.Body.(*resource.Container); isContainer {
		for _, tmpfs := range container.Tmpfs {
			taken[tmpfs.Target] = true
		}
	}
	var implicit []resource.Volume
	for _, target := range imageVolumes {
		if !taken[target] {
			implicit = append(implicit, resource.Volume{Source: ImplicitName(r.ID, target), Target: target})
		}
	}
	return implicit
}

// Used returns the volumes of some resources, in order of first use.
func Used(resources []resource.Resource, imageVolumes resource.ImageVolumes, namer Namer) []Volume {
	var used []Volume
	for _, r := range resources {
		own := mountedBy(r, imageVolumes, namer)
		if folder, isFolder := r.Body.(*resource.Directory); isFolder && isForData(folder, r.Module(), resources) {
			own = append(own, Volume{Source: string(folder.Path), Module: r.Module(), Mounts: []Mount{{Resource: r.ID}}})
		}
		for _, v := range own {
			at := slices.IndexFunc(used, func(other Volume) bool { return other.Source == v.Source })
			if at < 0 {
				used = append(used, v)
				continue
			}
			used[at] = used[at].After(v)
			used[at].Mounts = append(used[at].Mounts, v.Mounts...)
		}
	}
	return used
}

func mountedBy(r resource.Resource, imageVolumes resource.ImageVolumes, namer Namer) []Volume {
	image, _ := r.Image()
	if !r.NeedsEngine() {
		return nil
	}
	declared := imageVolumes[image.Digest]
	var volumes []Volume
	for i, mounted := range slices.Concat(r.Volumes(), Implicit(r, declared)) {
		v := Volume{Source: mounted.Source, Module: r.Module(), Implicit: i >= len(r.Volumes())}
		if mounted.Named() {
			v.Name = mounted.Source
			v.Source = cmp.Or(r.VolumeNames()[v.Name], namer(v.Module, v.Name))
		} else if mounted.ReadOnly() || holdsNoData(mounted.Source) {
			continue
		}
		v.Mounts = []Mount{{
			Resource:    r.ID,
			Target:      mounted.Target,
			Image:       image.Digest,
			ImageVolume: slices.Contains(declared, mounted.Target),
			ReadOnly:    mounted.ReadOnly(),
		}}
		volumes = append(volumes, v)
	}
	return volumes
}

// isForData tells a directory that a program fills from one that only holds its files.
func isForData(folder *resource.Directory, module string, resources []resource.Resource) bool {
	isService := func(r resource.Resource) bool { return r.Module() == module && resource.Is[*resource.Service](r) }
	looksLikeData := folder.Ownership != resource.Ownership{} || folder.Path.Within("/var/lib") || folder.Path.Within("/srv")
	return !holdsNoData(string(folder.Path)) && (folder.Keep || looksLikeData && slices.ContainsFunc(resources, isService))
}

// holdsNoData reports whether a path is the machine's own: the whole of it, what a boot empties, or
// one of the files that containers commonly mount without :ro.
func holdsNoData(p string) bool {
	for _, folder := range []resource.Path{"/dev", "/proc", "/run", "/sys", "/var/run"} {
		if resource.Path(p).Within(folder) {
			return true
		}
	}
	return slices.Contains([]string{"/", "/etc/hosts", "/etc/localtime", "/etc/machine-id", "/etc/resolv.conf", "/etc/timezone"}, p)
}

// isSystemFolder reports whether a folder is one in which every machine keeps the things of many programs.
func isSystemFolder(p string) bool {
	return slices.Contains([]string{"/", "/etc", "/home", "/media", "/mnt", "/opt", "/srv", "/tmp", "/usr", "/var", "/var/lib", "/var/log"}, p)
}

// IsSystemFolder reports whether v is a folder in which every machine keeps the things of many programs.
func (v Volume) IsSystemFolder() bool { return isSystemFolder(v.Source) }

// SplitKey is the reverse of Key. It reports false for a folder's.
func SplitKey(key string) (module, name string, isVolume bool) {
	module, name, _ = strings.Cut(key, "/")
	return module, name, module != ""
}

func within(p, folder string) bool { return resource.Path(p).Within(resource.Path(folder)) }

// Includes reports whether v already says all that a later record of the same source does.
func (v Volume) Includes(later Volume) bool {
	isNew := func(m Mount) bool { return !slices.Contains(v.Mounts, m) }
	return v.Key() == later.Key() && v.Release == later.Release && v.Engine == later.Engine && !slices.ContainsFunc(later.Mounts, isNew)
}
