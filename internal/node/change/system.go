package change

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// HasProgram implements machine.Reader.
func (*Node) HasProgram(name string) bool { return host.HasProgram(name) }

// HasSystemd implements machine.Reader.
func (n *Node) HasSystemd() bool { return n.Host.HasSystemd() }

// Unit implements machine.Reader.
func (n *Node) Unit(ctx context.Context, name resource.UnitName) (machine.Unit, error) {
	return n.Host.Unit(ctx, name)
}

// UnitLog implements machine.Reader.
func (n *Node) UnitLog(ctx context.Context, name resource.UnitName, span tail.Span, output io.Writer) error {
	return n.Host.UnitLog(ctx, name, span, output)
}

// FilterDigest implements machine.Reader.
func (n *Node) FilterDigest(ctx context.Context) (digest.Digest, error) {
	args := append([]string{"--stateless", "--numeric", "list", "table"}, strings.Fields(resource.FilterTable)...)
	listing, err := n.Host.Nft(ctx, "", args...)
	return digest.FromBytes(listing), err
}

// Interface implements machine.Reader.
func (*Node) Interface(name string) (machine.Interface, error) { return host.Interface(name) }

// WireGuardPeers implements machine.Reader.
func (n *Node) WireGuardPeers(ctx context.Context, name string) (map[string]machine.Peer, error) {
	return n.Host.WireGuardPeers(ctx, name)
}

// BridgeAddress implements machine.Reader.
func (*Node) BridgeAddress(preferred netip.Addr) netip.Addr { return host.Reachable(preferred) }

// RecordUnit implements machine.Writer.
func (s *Step) RecordUnit(ctx context.Context) error {
	service, isService := s.resource.Body.(*resource.Service)
	if !isService {
		return fmt.Errorf("%s has no unit", s.resource.ID)
	}
	if s.entry().Unit != nil {
		return nil
	}
	unit, err := s.Unit(ctx, service.Name)
	if err != nil {
		return err
	}
	before := &machine.UnitBefore{Enabled: unit.FileState == "enabled", Active: unit.Active()}
	return s.amend(func(e *journal.Entry) { e.Unit = before })
}

// beforeUnitChange fails for a unit whose earlier state the journal has no place for.
// Outfit's own units need none: they come and go with their claimed files.
func (s *Step) beforeUnitChange(ctx context.Context, unit resource.UnitName) error {
	if service, isService := s.resource.Body.(*resource.Service); isService && service.Name == unit {
		return s.RecordUnit(ctx)
	}
	if unit == machine.BootUnit || unit == machine.FilterUnit || unit == machine.HeldFilterUnit || s.isJobUnit(unit) {
		return nil
	}
	return fmt.Errorf("the unit %s doesn't belong to %s", unit, s.resource.ID)
}

// Systemctl implements machine.Writer.
func (s *Step) Systemctl(ctx context.Context, verb string, unit resource.UnitName) error {
	if err := s.beforeUnitChange(ctx, unit); err != nil {
		return err
	}
	return s.node.Host.Systemctl(ctx, verb, unit)
}

// WantAtBoot implements machine.Writer.
func (s *Step) WantAtBoot(ctx context.Context, unit resource.UnitName) error {
	if err := s.beforeUnitChange(ctx, unit); err != nil {
		return err
	}
	return s.node.Host.Systemctl(ctx, "add-wants", "multi-user.target", unit)
}

// ReloadSystemd implements machine.Writer.
func (s *Step) ReloadSystemd(ctx context.Context) error {
	return s.node.Host.Systemctl(ctx, "daemon-reload")
}

// LoadFilter implements machine.Writer.
func (s *Step) LoadFilter(ctx context.Context, rules string) error {
	if err := s.runFilterScript(ctx, rules); err != nil {
		return err
	}
	// The new rules may have cut the connection.
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	loaded, err := s.FilterDigest(ctx)
	if err != nil {
		return err
	}
	return s.amend(func(e *journal.Entry) { e.Loaded = loaded })
}

// DeleteFilter implements machine.Writer.
func (s *Step) DeleteFilter(ctx context.Context) error {
	// Declaring the table first makes it no error that there is none.
	return s.runFilterScript(ctx, fmt.Sprintf("table %[1]s\ndelete table %[1]s\n", resource.FilterTable))
}

func (s *Step) runFilterScript(ctx context.Context, script string) error {
	if !resource.Is[*resource.Filter](s.resource) {
		return fmt.Errorf("the table %s doesn't belong to %s", resource.FilterTable, s.resource.ID)
	}
	_, err := s.node.Host.Nft(ctx, script, "-f", "-")
	return err
}
