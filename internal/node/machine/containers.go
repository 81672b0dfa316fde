package machine

import (
	"context"
	"io"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Outfit's labels on containers.
const (
	ProjectLabel = resource.LabelPrefix + "project"
	ModuleLabel  = resource.LabelPrefix + "module"
	// ResourceLabel holds the id of the resource that a container belongs to.
	ResourceLabel = resource.LabelPrefix + "resource"
	ImageLabel    = resource.LabelPrefix + "image"
	// SpecLabel holds the fingerprint of the definition that a container was made from.
	SpecLabel = resource.LabelPrefix + "spec"
	// MachinePortsLabel lists the ports that are published for the machine alone. Outfit 0.1.0 didn't set it.
	MachinePortsLabel = resource.LabelPrefix + "machine-ports"
	// ThrowawayLabel holds the id of the resource that a container of `outfit run` is a copy of.
	ThrowawayLabel = resource.LabelPrefix + "throwaway"
	// BootLabel marks the containers that BootUnit starts.
	BootLabel = resource.LabelPrefix + "boot"
)

// ContainerReader looks at a node's containers, by their names in the engine.
type ContainerReader interface {
	// EngineName fails if the node's engine doesn't answer.
	EngineName(ctx context.Context) (string, error)
	Container(ctx context.Context, name string) (engine.State, error)
	// ContainersOf returns the names of all that a resource has, running or not.
	ContainersOf(ctx context.Context, id string) ([]string, error)
	ContainerLog(ctx context.Context, name string, span tail.Span, output io.Writer) error
	// ContainerHosts reads the hosts file that Outfit keeps for a container.
	ContainerHosts(name string) (Hosts, error)
	// WatchContainerHosts notices who reads some of those files from now on. ContainerHosts counts too.
	WatchContainerHosts(names []string) (ReadWatch, error)
}

// ReadWatch is on some files.
type ReadWatch interface {
	// Unread is true only if it is known that none of them has been read.
	Unread() bool
	Close() error
}

// ContainerWriter changes a node's containers. It tells whose each one is by ResourceLabel, so a
// resource may have several. It refuses to touch a container that Outfit didn't make.
type ContainerWriter interface {
	// CreateContainer labels the container as the resource's own.
	CreateContainer(ctx context.Context, spec engine.Spec) error
	StartContainer(ctx context.Context, name string) error
	StopContainer(ctx context.Context, name string) error
	RemoveContainer(ctx context.Context, name string) error
	// WaitContainer returns once a container has ended, with an error unless it succeeded.
	WaitContainer(ctx context.Context, name string) error
	// RemoveModuleNetwork removes the private network of the resource's module.
	RemoveModuleNetwork(ctx context.Context) error
	// WriteContainerHosts rewrites a container's hosts file in place, and returns its real path.
	// The file lies in Outfit's own folder, and can always be made again from the ledger.
	WriteContainerHosts(name string, hosts Hosts) (string, error)
	RemoveContainerHosts(name string) error
}
