package upgrade

import (
	"crypto/sha256"
	"fmt"

	"github.com/outfit/outfit/internal/base/version"
)

// Cluster is a cluster's current state.
type Cluster struct {
	// ControlPlane is the oldest API server's version.
	ControlPlane version.Version
	// Nodes are sorted by name.
	Nodes  []Node
	Target Target
}

// Target is the NodeVersion's spec. Its zero value asks for nothing.
type Target struct {
	// Kubernetes counts only with Components, the name of their ConfigMap.
	Kubernetes, ForcedFrom version.Version
	Components             string
	Image, ImageVersion    string
	ImageCommand           []string
	Budget                 int
	Paused                 bool
	Retry                  string
}

// ID changes with whatever makes a node's check or failure moot.
func (t Target) ID() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q",
		append([]string{Text(t.Kubernetes), t.Components, t.Image, t.Retry}, t.ImageCommand...)))
	return fmt.Sprintf("%x", sum[:8])
}

// Node is one of the cluster's nodes.
type Node struct {
	Name                          string
	ControlPlane, Ready, Cordoned bool
	// Kubelet is zero for a node that hasn't told its version.
	Kubelet version.Version
	// Server is its API server's version, if that is known. Ailing names a control-plane pod of it that isn't Ready.
	Server version.Version
	Ailing string
	// Image and ImageVersion are what it was last switched to.
	Image, ImageVersion string
	Mark                Mark
}

// NeedsKubernetes leaves a node that is ahead alone, unless it was there when a downgrade was forced.
func (t Target) NeedsKubernetes(n Node) bool {
	order := Compare(n.Kubelet, t.Kubernetes)
	return t.Components != "" && (order < 0 || order > 0 && Compare(n.Kubelet, t.ForcedFrom) <= 0 || n.serverIsBehind(t.Kubernetes))
}

func (n Node) serverIsBehind(v version.Version) bool {
	return !n.Server.IsZero() && Compare(n.Server, v) < 0
}

// newestServer differs from ControlPlane while those are upgraded.
func (c Cluster) newestServer() version.Version {
	newest := c.ControlPlane
	for _, n := range c.Nodes {
		if Compare(n.Server, newest) > 0 {
			newest = n.Server
		}
	}
	return newest
}

// Force changes whenever a version is forced anew.
func (t Target) Force() string { return Text(t.ForcedFrom) + " " + t.Components + " " + t.Retry }

// NeedsImage reports whether a node runs another image reference than the target.
func (t Target) NeedsImage(n Node) bool { return t.Image != "" && n.Image != t.Image }

// Needs reports whether a node has yet to be upgraded.
func (t Target) Needs(n Node) bool { return t.NeedsKubernetes(n) || t.NeedsImage(n) }

// UnderWay names the nodes that aren't done. It doesn't go by the status, which may lag.
func (c Cluster) UnderWay() (names []string) {
	for _, n := range c.Nodes {
		if c.Target.Needs(n) || n.Mark.Phase != "" {
			names = append(names, n.Name)
		}
	}
	return names
}

// ImageVersion returns the target's, or else the oldest that any node has. It is zero if there is no telling.
func (c Cluster) ImageVersion() (oldest ImageVersion) {
	if oldest.UnmarshalText([]byte(c.Target.ImageVersion)) == nil {
		return oldest
	}
	for _, n := range c.Nodes {
		var own ImageVersion
		if own.UnmarshalText([]byte(n.ImageVersion)) == nil &&
			(oldest.Version.IsZero() || own.Version.Compare(oldest.Version) < 0) {
			oldest = own
		}
	}
	return oldest
}
