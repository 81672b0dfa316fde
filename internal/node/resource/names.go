package resource

// NamesID is the id of a node's one Names.
const NamesID = OwnModule + ".names"

// HostsPath is the hosts file, of a node or of a container.
const HostsPath Path = "/etc/hosts"

// NamesMarker starts Outfit's block in a hosts file.
const NamesMarker = "# BEGIN Outfit's names."

// Names are the mesh's entries in the hosts files of the machine and its containers.
type Names struct {
	// Hosts are lines of a hosts file.
	Hosts string `json:"hosts"`
	// Direct is the node's own name, if it isn't on the overlay. Its address may then be one
	// that a container can't dial, and the node gives them another.
	Direct string `json:"direct,omitempty"`
}

// Type returns "names".
func (*Names) Type() string { return "names" }

func (*Names) class() Class { return Installed }

func (*Names) subject() string { return "/etc/hosts, and each container's" }

func (n *Names) text() (string, bool) { return n.Hosts, true }

func (*Names) textKeys() []string { return []string{"hosts"} }
