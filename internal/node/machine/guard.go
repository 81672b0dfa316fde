package machine

import (
	"context"
	"net/netip"

	"github.com/outfit/outfit/internal/node/resource"
)

const (
	// HeldInput is a pipe from which HeldFilterUnit's nft reads commands.
	HeldInput resource.Path = "/run/outfit-filter-held/input"
	// HeldSparesPath closes the spare ports, if there are any. HeldFilterUnit loads it with the filter's copy.
	HeldSparesPath resource.Path = "/etc/outfit/held-spares.nft"
	// FilterLoadedPath is a folder that exists once the filter has been loaded since the last boot.
	FilterLoadedPath resource.Path = "/run/outfit-filter"
	// NftablesConfig has the machine's own rules. Debian's starts by deleting every table.
	NftablesConfig resource.Path = "/etc/nftables.conf"
)

// Guards keep what relies on the filter from running without it.
type Guards struct {
	// Loaded means that FilterLoadedPath exists.
	Loaded bool
	// Containers are the names of those whose guard leads to FilterLoadedPath, in order.
	Containers []string
	// Flushable means that loading NftablesConfig would delete the table, and not load it again.
	Flushable bool
}

// GuardReader looks at a node's Guards.
type GuardReader interface {
	Guards() (Guards, error)
	// HasAddress reports whether one of the machine's interfaces has the address.
	HasAddress(netip.Addr) bool
}

// GuardWriter changes a node's Guards. They can always be made again from the ledger, so nothing is backed up.
type GuardWriter interface {
	// SetGuards notes that the filter is loaded, guards just the named containers, and has NftablesConfig load the table.
	SetGuards(containers []string) error
	// DropGuards undoes SetGuards.
	DropGuards() error
	// SetMachineAddress gives the machine resource.MachineAddress, or takes that away.
	SetMachineAddress(ctx context.Context, present bool) error
	// ContainerGuard returns the real path of a container's guard: a link to an empty folder, for it to mount.
	// An engine starts no container whose mount is missing, and the link can change without a restart.
	ContainerGuard(name string) (string, error)
	// RemoveContainerGuard leaves one that the filter still lists.
	RemoveContainerGuard(name string) error
}

// AddressCommand returns the command that does a verb of `ip address` to resource.MachineAddress.
func AddressCommand(verb string) []string {
	return []string{"ip", "address", verb, resource.MachineAddress.String() + "/32", "dev", "lo", "scope", "host"}
}
