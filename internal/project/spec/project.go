// Package spec is outfit.yaml and module.yaml as typed, validated structures.
package spec

import (
	"slices"
	"strconv"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// Format is the version of both files that this build reads.
const Format = 1

// CacheFolder is where a project keeps its store and caches.
const CacheFolder = ".outfit"

// MaxNodes is the most nodes that a project may have.
const MaxNodes = 10_000

// Project is outfit.yaml.
type Project struct {
	Source       *yamldoc.Node             `doc:"source"`
	Format       int                       `json:"outfit" doc:"required"`
	Name         Name                      `json:"name" doc:"required"`
	Repositories []Repository              `json:"repositories"`
	Resolution   Resolution                `json:"resolution"`
	Modules      map[Name]Constraint       `json:"modules"`
	Registries   map[RegistryHost]Registry `json:"registries"`
	Gate         Gate                      `json:"gate"`
	Images       map[GateName]Image        `json:"images"`
	EveryNode    []ModuleUse               `json:"every_node"`
	Settings     map[Name]*yamldoc.Node    `json:"settings"`
	Nodes        map[Name]Node             `json:"nodes"`
	SSHConfig    LocalPath                 `json:"ssh_config"`
	Admins       []Admin                   `json:"admins"`
	Records      map[Name]Record           `json:"records"`
	Backups      *Backups                  `json:"backups"`
	Cluster      Cluster                   `json:"cluster"`
}

// Registry is how to reach one registry.
type Registry struct {
	Source    *yamldoc.Node `doc:"source"`
	CAFile    LocalPath     `json:"ca_file"`
	PlainHTTP bool          `json:"plain_http"`
}

// Validate refuses a CA file that would never be used.
func (r *Registry) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if r.PlainHTTP && n.Has("ca_file") {
		faults.Addf(n.Where("ca_file"), "ca_file has no effect with plain_http; keep one of them")
	}
}

// Node is one machine.
type Node struct {
	Source   *yamldoc.Node          `doc:"source"`
	SSH      Destination            `json:"ssh"`
	Local    bool                   `json:"local"`
	Root     LocalPath              `json:"root"`
	Address  HostAddress            `json:"address"`
	Modules  []ModuleUse            `json:"modules"`
	Settings map[Name]*yamldoc.Node `json:"settings"`
	// Providers chooses who answers a provision.
	Providers map[Name]Provider `json:"providers"`
	Site      Name              `json:"site"`
	Hub       bool              `json:"hub"`
	// AllowUnencrypted are the provisions that its modules may get across public addresses without the overlay.
	AllowUnencrypted []Name `json:"allow_unencrypted"`
	// Exposure and Ports override a module's listens.
	Exposure map[Name]map[resource.Socket]From       `json:"exposure"`
	Ports    map[Name]map[resource.Socket]PortNumber `json:"ports"`
	// Attestation has what its TPM must have measured.
	Attestation LocalPath    `json:"attestation"`
	Backups     *NodeBackups `json:"backups"`
}

// Validate checks that the node can be reached in exactly one way.
func (node *Node) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	switch {
	case node.Local && n.Has("ssh"):
		faults.Addf(n.Where("ssh"), "a node has either ssh or local: true, not both")
	case !node.Local && !n.Has("ssh"):
		faults.Addf(n.At, "a node needs ssh or local: true")
	case !node.Local && n.Has("root"):
		faults.Addf(n.Where("root"), "only a local node takes a root")
	case n.Has("root") && n.Has("address"):
		faults.Addf(n.Where("address"), "a node with a root always has the address 127.0.0.1")
	}
	refuseRepeatedInstances(node.Modules, faults)
}

// Named returns each place where the project names a module.
func (p *Project) Named() []Use {
	var uses []Use
	for name, constraint := range p.Modules {
		uses = append(uses, Use{name, constraint.At})
	}
	for _, use := range p.Listed() {
		if use.Module != "" {
			uses = append(uses, Use{use.Module, use.Source.Where("module")})
		}
	}
	return uses
}

// Listed returns the instances in every_node and in each node's modules.
func (p *Project) Listed() []ModuleUse {
	listed := slices.Clone(p.EveryNode)
	for _, node := range p.Nodes {
		listed = append(listed, node.Modules...)
	}
	return listed
}

// ParseProject reads outfit.yaml. The result holds as much as was valid, and is nil
// only if nothing could be read.
func ParseProject(file string, data []byte, faults *yamldoc.Faults) *Project {
	root := parseFormat(file, data, "outfit", faults)
	if root == nil {
		return nil
	}
	if nodes := root.Get("nodes"); len(nodes.Entries()) > MaxNodes {
		faults.Addf(nodes.At, "%d nodes are past the limit of 10,000 in a project", len(nodes.Pairs))
		return nil
	}
	p := &Project{Gate: DefaultGate(), Resolution: DefaultResolution()}
	yamldoc.Decode(&yamldoc.Decoder{Faults: faults}, root, p)
	refuseRepeatedInstances(p.EveryNode, faults)
	p.checkRecordNames(faults)
	p.checkBackups(faults)
	refuseRepeatedRepositories(p.Repositories, faults)
	return p
}

// parseFormat reads the format's version before any other key, because in a newer
// format those may mean anything.
func parseFormat(file string, data []byte, key string, faults *yamldoc.Faults) *yamldoc.Node {
	root := yamldoc.Parse(file, data, faults)
	if !root.Has(key) {
		return root
	}
	written := root.Get(key)
	version, err := strconv.Atoi(written.Text)
	switch {
	case err == nil && version == Format:
		return root
	case err == nil && version > Format:
		faults.Addf(written.At, "format %d is newer than this Outfit reads (%d); upgrade Outfit", version, Format)
	default:
		faults.Addf(written.At, "%q is the file's format and must be %d", key, Format)
	}
	return nil
}
