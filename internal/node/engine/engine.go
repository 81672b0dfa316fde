// Package engine says what Outfit needs of a container engine. dockerapi does it with Docker and
// Podman, and testutil/enginetest has a stand-in and the contract suite that all three pass.
package engine

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
)

// The engines' names.
const (
	Docker = "docker"
	Podman = "podman"
)

// ErrNone means that the machine has no engine at all.
var ErrNone = errors.New("the node has neither Docker nor Podman")

// Connector finds a machine's engine. If required is not empty, only the engine of that name
// will do, because the node's containers are there.
type Connector func(ctx context.Context, required string) (Engine, error)

// Engine is a connection to one. Removing or stopping something that isn't there is no error,
// so that a step can be run again.
type Engine interface {
	// Name returns Docker or Podman.
	Name() string
	Images
	Containers
	Attacher
	// Volumes lists the engine's volumes, whoever made them.
	Volumes(ctx context.Context) ([]Volume, error)
	// CreateVolume makes an empty one, unless it is there.
	CreateVolume(ctx context.Context, name string) error
	// RemoveVolume deletes a volume with its files. It fails while any container has it, running or not.
	RemoveVolume(ctx context.Context, name string) error
	// RemoveNetwork fails while a running container is on the network.
	RemoveNetwork(ctx context.Context, name string) error
	// CheckRules returns an error, which names the remedy, if the engine's own firewall rules are gone.
	// It returns nil if it can't tell.
	CheckRules(ctx context.Context) error
	Close()
}

// Images come from the node's own blobs, never from a registry.
type Images interface {
	// HasImage reports whether the engine has exactly the wanted layers under the tag.
	HasImage(ctx context.Context, tag string, wanted oci.Runnable) (bool, error)
	LoadImage(ctx context.Context, tag string, wanted oci.Runnable, blobs blob.Folder) error
	// RemoveImage removes a tag, and the image if that was its last. It fails while a container uses the image.
	RemoveImage(ctx context.Context, tag string) error
}

// Containers are known by their names.
type Containers interface {
	// Inspect returns the zero State for a container that isn't there.
	Inspect(ctx context.Context, name string) (State, error)
	// Running lists the running containers, whoever made them.
	Running(ctx context.Context) ([]Summary, error)
	// AllContainers is Running, with those that don't run.
	AllContainers(ctx context.Context) ([]Summary, error)
	// Labelled returns the names of the containers that have a label with a value, running or not.
	Labelled(ctx context.Context, label, value string) ([]string, error)
	// Create makes a container, and the network and volumes that it lacks. It fails if the name is taken.
	// A log file that neither the spec nor the engine limits gets a limit.
	Create(ctx context.Context, spec Spec) error
	// Start fails if another container publishes one of the ports.
	Start(ctx context.Context, name string) error
	// Stop gives a container its stop_timeout to end.
	Stop(ctx context.Context, name string) error
	// Pause freezes a running container's processes. Resume does nothing to one that isn't paused.
	Pause(ctx context.Context, name string) error
	Resume(ctx context.Context, name string) error
	// Remove removes a container even if it runs, and never its volumes.
	Remove(ctx context.Context, name string) error
	// Wait returns once a container has ended, with an error unless it succeeded.
	Wait(ctx context.Context, name string) error
	// Exec runs a command in a running container, and kills the command if ctx ends first.
	Exec(ctx context.Context, name string, command Command, output io.Writer) error
	// Log writes some of a container's log. Following it ends when the container stops.
	Log(ctx context.Context, name string, span tail.Span, output io.Writer) error
}

// Spec is a container to create. Its volumes' sources are real paths and the engine's own names.
type Spec struct {
	resource.Container
	Name     string
	ImageTag string
	// PrivateNetwork is joined, under Alias if there is one, unless the container states a network.
	PrivateNetwork string
	Alias          string
	// Reserved are networks that a new PrivateNetwork must not overlap, beside those that the machine has.
	Reserved []netip.Prefix
	// SharedLabels go on the container, and on the network and volumes that are made for it.
	SharedLabels map[string]string
	// OwnLabels go on the container alone.
	OwnLabels map[string]string
	// Restart makes the engine start the container again when it ends, unless it was stopped.
	Restart bool
	// Attached keeps its input open for StartAttached, and Terminal gives it one.
	Attached bool
	Terminal bool
	// Hostname is empty for the engine's choice.
	Hostname string
	// Unconfined lets it read any mount under SELinux, with no relabelling.
	Unconfined bool
}

// Command is a program to run in a container.
type Command struct {
	Args []string
	// User is USER[:GROUP], or empty for the container's own.
	User string
	Env  []string
}

// Status is the engine's word for a container's condition, such as "paused" or "created".
type Status string

// The statuses that Outfit acts on.
const (
	Running Status = "running"
	Exited  Status = "exited"
	Paused  Status = "paused"
	// Restarting has ended, and the engine is about to start it again.
	Restarting Status = "restarting"
)

// State is what the engine says of a container.
type State struct {
	Exists   bool
	Status   Status
	ExitCode int
	// PID is that of its first process, while it runs.
	PID int
	// Started is when the container last started. Restarts counts how often the engine has
	// started it again by itself, since it was last told to start it.
	Started  time.Time
	Restarts int
	Labels   map[string]string
	// Address is the container's own on its private network, while it runs. The machine can dial it.
	Address netip.Addr
	// Ports are those that the container publishes whenever it runs.
	Ports []resource.Port
	// DeletedMounts has the last part of each mounted path that has since been deleted.
	DeletedMounts []string
}

// Running reports whether the container is up.
func (s State) Running() bool { return s.Status == Running }

// Summary is a container in a list.
type Summary struct {
	// ID is what the container's cgroup and files are named after.
	ID     string
	Name   string
	Image  string
	Labels map[string]string
	Mounts []Mount
}

// Mount is one of the engine's volumes in a container, or else a path of the machine.
type Mount struct {
	Volume   string
	Path     string
	Writable bool
}

// Volume is one that the engine keeps.
type Volume struct {
	Name   string
	Labels map[string]string
	// Path is the folder that holds its files, or "" if they are on a device or a share.
	Path string
}
