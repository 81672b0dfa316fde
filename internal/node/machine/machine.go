// Package machine is all that a resource's handler can do to a node. A Reader changes nothing.
// A Writer exists only once the journal has its resource as pending, and journals whatever else
// it is about to change. node/change implements both.
package machine

import (
	"context"
	"io"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

// StepTimeout bounds what no module's timeout does: a removal, whose module may be gone,
// Outfit's own resources, and work that must finish once it has begun.
const StepTimeout = 10 * time.Minute

// Uninterrupted returns a context that outlasts the connection to Outfit.
func Uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), StepTimeout)
}

// Reader looks at a node.
type Reader interface {
	Root() Root
	Pauses() Pauses
	// OpenSecret returns a secret that is sealed to the node.
	OpenSecret(resource.Secret) (string, error)
	// Check tries a module's check once. A command runs in the named container, or with "" on the machine.
	Check(ctx context.Context, check resource.Check, container string) error

	LedgerReader
	FileReader
	SystemReader
	GuardReader
	ContainerReader
	RedirectReader
}

// Runner runs the commands that modules declare. What a command does is unknown to Outfit, and is never reverted.
type Runner interface {
	Reader
	// Declaration is what the release, or the revert, brings the node to.
	Declaration() resource.Declaration
	Reverting() bool
	Notef(format string, args ...any)
	Warnf(format string, args ...any)
	// Run runs a command in the named container, or with "" on the machine.
	Run(ctx context.Context, command engine.Command, container string, output io.Writer) error
}

// Writer changes a node for one resource. If a change stops or overwrites something of another
// resource's, the Writer first journals that resource as displaced, so that a revert repairs it.
type Writer interface {
	Runner
	FileWriter
	SystemWriter
	GuardWriter
	ContainerWriter
	RedirectWriter
	JobWriter
}

// Pauses are how long handlers wait. protocol.Timing says what each is for.
type Pauses struct {
	Probe      time.Duration
	Retry      time.Duration
	Accept     time.Duration
	HostsCache time.Duration
}

// LedgerReader says what Outfit has given the node.
type LedgerReader interface {
	// Entry returns the zero Entry for a resource that the node doesn't have.
	Entry(resource.Key) Entry
	// Entries are in the order in which they were declared.
	Entries() []Entry
	// Module returns a module of the node's current release.
	Module(name string) resource.Module
	// Claimed reports whether any resource has changed a path.
	Claimed(resource.Path) bool
	// Image returns the node's platform of an image that it was sent.
	Image(digest.Digest) (Image, error)
	// ReadBlob hands a blob to use, and fails if the blob doesn't match its digest.
	ReadBlob(id digest.Digest, use func(io.Reader) error) error
}

// Entry is a resource in the ledger.
type Entry struct {
	Resource resource.Resource
	// Pending means that the node may still have an earlier form of the resource, or a part of this one.
	Pending bool
	// Placed is what Writer.Place was last told.
	Placed map[resource.Path]Placed
	// FormerSecrets are the last that a seed had before its present ones, the latest first.
	FormerSecrets []resource.Secret
	// Unit is set once Writer.RecordUnit has been called.
	Unit *UnitBefore
	// Loaded is the digest of the table that Writer.LoadFilter last loaded.
	Loaded digest.Digest
	// Redirect is what Writer.SetRedirect was last told.
	Redirect resource.Redirect
}

// Exists reports whether the ledger has the resource.
func (e Entry) Exists() bool { return e.Resource.Body != nil }

// Image is one that the node has the blobs of.
type Image struct {
	oci.Runnable
	// Tag is its name in the engine.
	Tag string
}
