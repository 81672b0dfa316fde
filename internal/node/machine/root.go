package machine

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

// Root is the folder under which all of a node's paths lie. It is empty for the whole machine.
type Root string

// Real returns where a node's path is on the machine.
func (r Root) Real(p string) string { return path.Join("/", string(r), p) }

// LinkTarget returns what a link must hold to point at target on this node.
func (r Root) LinkTarget(target string) string {
	if r != "" && path.IsAbs(target) {
		return r.Real(path.Clean(target))
	}
	return target
}

// suffix keeps apart the nodes with a root that share one engine.
func (r Root) suffix() string {
	if r == "" {
		return ""
	}
	return "-" + digest.FromString(string(r)).Encoded()[:8]
}

// NetworkName returns the engine's name for a module's private network.
func (r Root) NetworkName(module string) string { return "outfit" + r.suffix() + "_" + module }

// VolumeName returns the engine's name for a module's volume. A module's name holds no
// underscore, so two modules never arrive at the same one.
func (r Root) VolumeName(module, volume string) string { return r.NetworkName(module) + "_" + volume }

// SplitVolumeName is the reverse of VolumeName. It reports false for a name that this node never gives.
func (r Root) SplitVolumeName(name string) (module, volume string, ok bool) {
	rest, isOwn := strings.CutPrefix(name, r.NetworkName(""))
	module, volume, ok = strings.Cut(rest, "_")
	return module, volume, ok && isOwn
}

// ContainerName returns the engine's name for a resource's container, or "" for no id.
func (r Root) ContainerName(id string) string {
	if id == "" {
		return ""
	}
	module, name := resource.SplitID(id)
	return r.NetworkName(module) + "_" + name
}

// ReplicaName returns the engine's name for one of a resource's replicas, which count from 1. No id holds a further dot.
func (r Root) ReplicaName(id string, number int) string {
	if number == 1 {
		return r.ContainerName(id)
	}
	return fmt.Sprintf("%s.%d", r.ContainerName(id), number)
}

// StandInName returns the engine's name for the container that serves while a resource's replicas are replaced.
func (r Root) StandInName(id string) string { return r.ContainerName(id) + ".next" }

// IsContainerOf reports whether a name is that of one of a resource's replicas, or of its stand-in.
func (r Root) IsContainerOf(id, name string) bool {
	number, _ := strconv.Atoi(strings.TrimPrefix(name, r.ContainerName(id)+".")) // 0 is no replica's
	return id != "" && (name == r.ReplicaName(id, max(number, 1)) || name == r.StandInName(id))
}

// ImageTag returns the engine's name for an image. No registry can be at that host, so a
// missing image is never pulled from somewhere else.
func (r Root) ImageTag(image resource.Image) string {
	return fmt.Sprintf("outfit.invalid/%s%s:%.16s", oci.RepositoryOf(image.Name), r.suffix(), image.Digest.Encoded())
}
