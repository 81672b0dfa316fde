package resource

import "github.com/opencontainers/go-digest"

// Ownership is a user and a group, each a name on the node or a number.
type Ownership struct {
	Owner Account `json:"owner,omitempty"`
	Group Account `json:"group,omitempty"`
}

// File is a regular file. Content that is large or not text is a Blob instead.
type File struct {
	Path    Path          `json:"path"`
	Content string        `json:"content"`
	Blob    digest.Digest `json:"blob,omitempty"`
	Mode    Mode          `json:"mode"`
	Ownership
	Secrets []Secret `json:"secrets,omitempty"`
}

// Digest returns the digest of the file's content, with no secret filled in.
func (f *File) Digest() digest.Digest {
	if f.Blob != "" {
		return f.Blob
	}
	return digest.FromString(f.Content)
}

// Directory is a folder. A mode or owner that isn't stated is left as found.
type Directory struct {
	Path Path  `json:"path" doc:"required"`
	Mode *Mode `json:"mode,omitempty"`
	Ownership
	Keep bool `json:"keep,omitempty"`
}

// Link is a symbolic link.
type Link struct {
	Path   Path       `json:"path" doc:"required"`
	Target LinkTarget `json:"target" doc:"required"`
}

// Extract is a file or tree out of an image.
type Extract struct {
	Image Image  `json:"image"`
	Src   string `json:"src"`
	Path  Path   `json:"path"`
}

// Service is a systemd unit, enabled and running. Unit is its text, if Outfit owns that.
type Service struct {
	Name UnitName `json:"name" doc:"required"`
	Unit string   `json:"unit,omitempty"`
}

// Run is a command on the node, in a declared container, or in a throwaway one.
type Run struct {
	Command   []string           `json:"command"`
	User      string             `json:"user,omitempty"`
	Env       map[EnvName]string `json:"env,omitempty"`
	Container string             `json:"container,omitempty"`
	Image     Image              `json:"image,omitzero"`
	Volumes   []Volume           `json:"volumes,omitempty"`
	Secrets   []Secret           `json:"secrets,omitempty"`
}

// Container is a long-running container.
type Container struct {
	Image      Image    `json:"image"`
	Command    []string `json:"command,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Hosts      []Host   `json:"hosts,omitempty"`
	ContainerOptions
	Secrets []Secret `json:"secrets,omitempty"`
}

// ContainerOptions are the keys that pass from a module to the node as they are.
type ContainerOptions struct {
	Env         map[EnvName]string `json:"env,omitempty"`
	User        string             `json:"user,omitempty"`
	Workdir     Location           `json:"workdir,omitempty"`
	Ports       []Port             `json:"ports,omitempty"`
	Volumes     []Volume           `json:"volumes,omitempty"`
	Tmpfs       []Tmpfs            `json:"tmpfs,omitempty"`
	Devices     []Device           `json:"devices,omitempty"`
	Network     Network            `json:"network,omitempty"`
	Labels      map[Label]string   `json:"labels,omitempty"`
	CapAdd      []Capability       `json:"cap_add,omitempty"`
	CapDrop     []Capability       `json:"cap_drop,omitempty"`
	Privileged  bool               `json:"privileged,omitempty"`
	ReadOnly    bool               `json:"read_only,omitempty"`
	Init        bool               `json:"init,omitempty"`
	ShmSize     Bytes              `json:"shm_size,omitempty"`
	Memory      Bytes              `json:"memory,omitempty"`
	CPUs        NanoCPUs           `json:"cpus,omitempty"`
	StopTimeout *Duration          `json:"stop_timeout,omitempty"`
}

// Check is one of a command, a URL that must answer with success, or an address
// that must accept a connection.
type Check struct {
	Command []string `json:"command,omitempty"`
	HTTP    URL      `json:"http,omitempty"`
	TCP     Address  `json:"tcp,omitempty"`
}

// Type returns "file".
func (*File) Type() string { return "file" }

// Type returns "directory".
func (*Directory) Type() string { return "directory" }

// Type returns "link".
func (*Link) Type() string { return "link" }

// Type returns "extract".
func (*Extract) Type() string { return "extract" }

// Type returns "service".
func (*Service) Type() string { return "service" }

// Type returns "run".
func (*Run) Type() string { return "run" }

// Type returns "container".
func (*Container) Type() string { return "container" }
