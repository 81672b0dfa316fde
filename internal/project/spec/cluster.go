package spec

import (
	"cmp"
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/kube/kubeadm"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// Cluster is the `cluster` block.
type Cluster struct {
	Source      *yamldoc.Node   `doc:"source"`
	Context     string          `json:"context"`
	Kubernetes  version.Version `json:"kubernetes"`
	Components  Components      `json:"components"`
	Releases    DownloadURL     `json:"releases"`
	Image       ClusterImage    `json:"image"`
	Budget      int             `json:"budget"`
	SANs        []kubeadm.SAN   `json:"sans"`
	Attestation LocalPath       `json:"attestation"`
}

// Validate refuses keys that would have no effect.
func (c *Cluster) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	switch {
	case n.Has("components") && !n.Has("kubernetes"):
		faults.Addf(n.Where("components"), "components need kubernetes, the version that they are")
	case n.Has("components") && n.Has("releases"):
		faults.Addf(n.Where("releases"), "releases is where the official components are, so it doesn't go with components")
	}
	if n.Has("budget") && c.Budget == 0 {
		faults.Addf(n.Where("budget"), "the budget is 1 or more")
	}
	if err := c.Image.Check(); err != nil && n.Has("image") {
		faults.Addf(n.Where("image"), "%v", err)
	}
	c.Components.check(n.Get("components"), faults)
}

// Official returns the components that are to be pinned, which are none if the block has its own.
func (c Cluster) Official() []upgrade.Component {
	if c.Kubernetes.IsZero() || len(c.Components) > 0 {
		return nil
	}
	return upgrade.Official(cmp.Or(string(c.Releases), upgrade.OfficialReleases), c.Kubernetes)
}

// Components are what nodes install.
type Components []Component

// Component is a binary or an archive that nodes install.
type Component struct {
	Source       *yamldoc.Node `doc:"source"`
	URL          string        `json:"url" doc:"required"`
	Hash         digest.Digest `json:"hash" doc:"required"`
	InstallPath  string        `json:"install_path" doc:"required"`
	Extract      bool          `json:"extract"`
	Architecture string        `json:"architecture"`
}

func (c Component) plain() upgrade.Component {
	return upgrade.Component{URL: c.URL, Hash: c.Hash, InstallPath: c.InstallPath, Extract: c.Extract, Architecture: c.Architecture}
}

// Plain returns the components as a cluster stores them.
func (all Components) Plain() (components []upgrade.Component) {
	for _, c := range all {
		components = append(components, c.plain())
	}
	return components
}

func (all Components) check(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n != nil && n.Kind == yamldoc.List && len(all) == 0 {
		faults.Addf(n.At, "there are no components; leave the key out for the official ones")
	}
	for i, c := range all {
		for key, err := range c.plain().Check() {
			if c.Source.Has(key) {
				faults.Addf(c.Source.Where(key), "%v", err)
			}
		}
		for _, earlier := range all[:i] {
			samePath := c.InstallPath != "" && c.InstallPath == earlier.InstallPath
			sameNodes := c.Architecture == "" || earlier.plain().IsFor(c.Architecture)
			if samePath && sameNodes && !c.Extract {
				faults.Addf(c.Source.Where("install_path"), "two components are installed as %s", c.InstallPath)
			}
		}
	}
}

// ParseComponents reads a file that holds only a list of components.
func ParseComponents(file string, data []byte) (all Components, _ error) {
	var faults yamldoc.Faults
	decoder := &yamldoc.Decoder{Faults: &faults}
	if root := yamldoc.Parse(file, data, &faults); root != nil && decoder.Expect(root, yamldoc.List) {
		yamldoc.Decode(decoder, root, &all)
		all.check(root, &faults)
	}
	return all, faults.Err()
}

// ClusterImage is the image that nodes are switched to.
type ClusterImage struct {
	Version   upgrade.ImageVersion `json:"version"`
	Reference string               `json:"reference"`
	Catalogue DownloadURL          `json:"catalogue"`
	Provider  string               `json:"provider"`
	Variant   string               `json:"variant"`
	Region    string               `json:"region"`
	Command   Command              `json:"command"`
}

// Check returns an error unless the image can be found in exactly one way.
func (i ClusterImage) Check() error {
	switch {
	case i.Version.Version.IsZero():
		return errors.New("the node image needs a version")
	case i.Reference != "" && string(i.Catalogue)+i.Provider+i.Variant+i.Region != "":
		return errors.New("the node image has a reference, so it takes no catalogue, provider, variant or region")
	case i.Reference != "":
		return upgrade.CheckReference(i.Reference)
	case i.Catalogue == "" || i.Provider == "" || i.Variant == "":
		return errors.New("the node image needs a reference, or else a catalogue, a provider and a variant")
	case i.Catalogue.IsUnprotected():
		return errors.New("a catalogue decides what nodes boot, so it needs https")
	default:
		return nil
	}
}
