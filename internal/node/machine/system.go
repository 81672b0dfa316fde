package machine

import (
	"context"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/resource"
)

// The units that Outfit writes for itself.
const (
	// BootUnit starts the containers on Podman, which has no daemon to do that.
	BootUnit resource.UnitName = "outfit-containers.service"
	// FilterUnit loads the nftables table.
	FilterUnit resource.UnitName = "outfit-filter.service"
	// HeldFilterUnit holds a copy of that table which can't be flushed.
	HeldFilterUnit resource.UnitName = "outfit-filter-held.service"
)

// SystemReader looks at a node's systemd and network.
type SystemReader interface {
	HasProgram(name string) bool
	HasSystemd() bool
	Unit(ctx context.Context, name resource.UnitName) (Unit, error)
	UnitLog(ctx context.Context, name resource.UnitName, span tail.Span, output io.Writer) error
	// FilterDigest returns the digest of Outfit's nftables table as the kernel has it.
	FilterDigest(ctx context.Context) (digest.Digest, error)
	Interface(name string) (Interface, error)
	// WireGuardPeers returns an interface's peers, by their public keys.
	WireGuardPeers(ctx context.Context, name string) (map[string]Peer, error)
	// BridgeAddress returns one by which a bridged container reaches this machine: preferred, if that will do.
	BridgeAddress(preferred netip.Addr) netip.Addr
	// NodeHosts reads the node's hosts file. MachineHosts reads the one outside the node's root, which an engine uses.
	NodeHosts() (Hosts, error)
	MachineHosts() (Hosts, error)
}

// SystemWriter changes a node's systemd and network.
type SystemWriter interface {
	// RecordUnit journals how the resource's own unit was before Outfit managed it, unless that is known.
	RecordUnit(ctx context.Context) error
	// Systemctl runs a verb on the resource's own units, BootUnit, FilterUnit or HeldFilterUnit. It refuses any other.
	Systemctl(ctx context.Context, verb string, unit resource.UnitName) error
	// WantAtBoot enables such a unit if it has no [Install] section.
	WantAtBoot(ctx context.Context, unit resource.UnitName) error
	ReloadSystemd(ctx context.Context) error
	// LoadFilter replaces Outfit's nftables table, and journals its digest.
	LoadFilter(ctx context.Context, rules string) error
	DeleteFilter(ctx context.Context) error
	// SetNodeHosts replaces Outfit's block in the node's hosts file, and leaves the other lines.
	SetNodeHosts(block string) error
}

// Hosts is a hosts file, of which Outfit owns only a block.
type Hosts struct {
	Exists bool
	// Block is what lies between Outfit's markers.
	Block string
	// Rest is all the other lines.
	Rest string
}

// Interface is a network interface's state.
type Interface struct {
	Exists  bool
	Up      bool
	HasIPv4 bool
}

// Peer is one of a WireGuard interface.
type Peer struct {
	// AllowedIPs are in order.
	AllowedIPs []string
	Endpoint   string
	// Connected means that its session is recent enough to carry traffic.
	Connected bool
}

// Unit is a systemd unit's state.
type Unit struct {
	Known bool
	// State is such as "active" or "failed".
	State string
	// FileState is such as "enabled", "static" or "masked".
	FileState string
	// Invocation changes each time that the unit starts.
	Invocation string
	// Started is when it last became active. Restarts counts how often systemd has started it
	// again by itself, since it was last told to start it.
	Started  time.Time
	Restarts int
}

// Active reports whether the unit is running.
func (u Unit) Active() bool { return u.State == "active" || u.State == "reloading" }

// Enabled reports whether `systemctl enable` has nothing to add.
func (u Unit) Enabled() bool {
	return slices.Contains([]string{"enabled", "static", "alias", "indirect", "generated"}, u.FileState)
}

// UnitBefore is a systemd unit's earlier state.
type UnitBefore struct {
	Enabled bool `json:"enabled"`
	Active  bool `json:"active"`
}
