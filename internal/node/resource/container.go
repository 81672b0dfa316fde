package resource

import "slices"

// Container is a long-running container.
type Container struct {
	Image      Image    `json:"image"`
	Command    []string `json:"command,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Hosts      []Host   `json:"hosts,omitempty"`
	ContainerOptions
	VolumeNames VolumeNames `json:"volume_names,omitempty"`
	Secrets     []Secret    `json:"secrets,omitempty"`
	// MachinePorts are those of Ports that are for the machine alone, by the machine's number.
	MachinePorts []Socket `json:"machine_ports,omitempty"`
	// Update is empty unless the module states an order.
	Update UpdateOrder `json:"update,omitempty"`
	// Replicas is 0 for one container. ReplicaCount has the number.
	Replicas int `json:"replicas,omitempty"`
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
	Logging     Logging            `json:"logging,omitzero"`
}

// Logging is where an engine sends a container's output. What isn't stated is the engine's default.
type Logging struct {
	Driver  string            `json:"driver,omitempty"`
	Options map[string]string `json:"options,omitempty"`
}

// IsZero reports whether nothing is stated.
func (l Logging) IsZero() bool { return l.Driver == "" && len(l.Options) == 0 }

// Type returns "container".
func (*Container) Type() string { return "container" }

// fingerprinted leaves out MachinePorts, so that a container which Outfit 0.1.0 made runs on.
// It also leaves out how the container is replaced and how many run, since neither changes one that is running.
func (c *Container) fingerprinted() Body {
	plain := *c
	plain.MachinePorts = nil
	plain.Update = ""
	plain.Replicas = 0
	return &plain
}

func (*Container) class() Class { return Installed }

func (c *Container) subject() string { return c.Image.Short() }

func (c *Container) image() (Image, bool) { return c.Image, true }

func (c *Container) volumes() []Volume { return c.Volumes }

func (c *Container) ports() []Port { return c.Ports }

func (c *Container) secrets() []Secret { return c.Secrets }

// mayCreate is true under a mounted folder, where the container can write.
func (c *Container) mayCreate(p Path) bool {
	return slices.ContainsFunc(c.Volumes, func(v Volume) bool {
		return !v.Named() && p != Path(v.Source) && p.Within(Path(v.Source))
	})
}

func (c *Container) notices() []string {
	var notices []string
	if c.Privileged {
		notices = append(notices, "is privileged")
	}
	if c.Network == HostNetwork {
		notices = append(notices, "uses the machine's network")
	}
	for _, capability := range c.CapAdd {
		notices = append(notices, "gains the capability "+string(capability))
	}
	for _, device := range c.Devices {
		notices = append(notices, "uses the device "+string(device.Source))
	}
	for _, port := range c.Ports {
		notices = append(notices, "publishes the port "+port.String())
	}
	return notices
}
