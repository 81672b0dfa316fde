package machine

import (
	"context"
	"net/netip"

	"github.com/outfit/outfit/internal/node/resource"
)

// PinComment ends each line of a container's hosts file that pins a sibling's name during a swap.
const PinComment = "# pinned by Outfit"

// Aim leads a check that names a published port to one container.
type Aim map[uint16]netip.AddrPort

// RedirectReader looks at the rules that lead published ports to replicas and stand-ins.
type RedirectReader interface {
	// RedirectsLoaded reports whether the kernel has the rules of the ledger's redirects, and will after a boot.
	RedirectsLoaded(ctx context.Context) bool
	// CheckAt tries an HTTP or TCP check once. A connection to one of aim's ports goes to that port's address.
	CheckAt(ctx context.Context, check resource.Check, aim Aim) error
	// Dial fails unless an address accepts a connection.
	Dial(ctx context.Context, address netip.AddrPort) error
}

// RedirectWriter changes where a resource's new connections go.
type RedirectWriter interface {
	// SetRedirect journals the resource's redirect, and loads it now and at each boot. It also
	// takes the resource's published ports out of the redirects of others, which it displaces.
	SetRedirect(ctx context.Context, redirect resource.Redirect) error
	// SparePorts returns some TCP ports that nothing on the machine uses or is to use.
	SparePorts(ctx context.Context, count int) ([]uint16, error)
	// Trial is how the step's own containers are tried before they serve.
	Trial() Trial
}

// Trial tries one of a resource's containers, by its name. An error has the end of that container's log.
type Trial interface {
	// AwaitReady returns once the container passes the resource's check, and fails as soon as it exits.
	AwaitReady(name string) error
	// Watch returns once the container that last became ready has stayed up for long enough.
	Watch() error
}
