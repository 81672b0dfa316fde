package change

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// firstSparePort is past the ports that Linux gives to outgoing connections, Kubernetes to services, and Outfit to modules.
const firstSparePort = 61000

const (
	// redirectPath matches the pattern by which the filter has /etc/nftables.conf load Outfit's tables.
	redirectPath   resource.Path     = "/etc/outfit/filter-redirect.nft"
	redirectUnit   resource.UnitName = "outfit-redirect.service"
	redirectLink   resource.Path     = "/etc/systemd/system/sysinit.target.wants/" + resource.Path(redirectUnit)
	redirectDropIn resource.Path     = "/etc/systemd/system/" + resource.Path(resource.NftablesUnit) + ".d/outfit-redirect.conf"

	loadRedirects    = "nft -f " + string(redirectPath)
	redirectUnitText = `# Written by Outfit, and removed once no container is being swapped or has replicas.
[Unit]
Description=Lead published ports to Outfit's containers
DefaultDependencies=no
RequiresMountsFor=` + string(redirectPath) + " " + string(resource.StateFolder) + `
After=nftables.service systemd-remount-fs.service
Wants=network-pre.target
Before=network-pre.target sysinit.target

[Service]
Type=oneshot
ExecStart=` + loadRedirects + `
# Containers get new addresses at boot.
ExecStart=-/bin/sh -c 'grep -rlF "` + machine.PinComment + `" ` + string(resource.StateFolder) + "/" + hostsFolder +
		` | xargs -r sed -i "/` + machine.PinComment + `/d"'` + "\n"
	redirectDropInText = `# Written by Outfit. This service flushes every table, so Outfit's is put back after it.
[Service]
ExecStartPost=-` + loadRedirects + `
ExecReload=-` + loadRedirects + `
ExecStopPost=-` + loadRedirects + "\n"
)

func (n *Node) allRedirects() (redirects []resource.Redirect) {
	for _, entry := range n.Record.Ordered() {
		redirects = append(redirects, entry.Redirect)
	}
	return redirects
}

// textAt returns "" for a file that can't be read.
func (n *Node) textAt(p resource.Path) string {
	text, _ := os.ReadFile(n.real(p))
	return string(text)
}

// RedirectsLoaded implements machine.Reader.
func (n *Node) RedirectsLoaded(ctx context.Context) bool {
	script, mark := resource.RedirectScript(n.allRedirects())
	if n.textAt(redirectPath) != script || n.HasSystemd() && n.textAt(redirectLink) != redirectUnitText {
		return false
	}
	spares, _ := resource.SparesScript(n.allRedirects())
	return n.textAt(machine.HeldSparesPath) == spares && n.tableHas(ctx, resource.RedirectTable, mark)
}

// tableHas reports whether the kernel has a table, with a mark in it.
func (n *Node) tableHas(ctx context.Context, table, mark string) bool {
	listing, err := n.Nft(ctx, "", append([]string{"list", "table"}, strings.Fields(table)...)...)
	return err == nil && bytes.Contains(listing, []byte(mark))
}

// Trial implements machine.Writer.
func (s *Step) Trial() machine.Trial { return s.scope.Trial }

// SetRedirect implements machine.Writer.
func (s *Step) SetRedirect(ctx context.Context, redirect resource.Redirect) error {
	if err := s.takePorts(); err != nil {
		return err
	}
	if !reflect.DeepEqual(s.entry().Redirect, redirect) {
		if err := s.amend(func(e *journal.Entry) { e.Redirect = redirect }); err != nil {
			return err
		}
	}
	if err := s.node.holdSpares(ctx); err != nil {
		return err
	}
	script, _ := resource.RedirectScript(s.node.allRedirects())
	switch written := s.node.textAt(redirectPath); {
	case script == written && (len(redirect.Spares) == 0 || script == s.redirects):
		return nil
	case script == "":
		return s.node.dropRedirects(ctx)
	default:
		s.redirects = script
		container, _ := s.resource.Body.(*resource.Container)
		return s.node.loadRedirects(ctx, script, container != nil && container.SpreadsConnections())
	}
}

// takePorts ends each other resource's redirect of a port that this one publishes.
func (s *Step) takePorts() error {
	if s.removing {
		return nil
	}
	taken := func(forward resource.Forward) bool {
		return slices.ContainsFunc(s.resource.Ports(), forward.Port.Clashes)
	}
	holds := func(entry *journal.Entry) bool { return slices.ContainsFunc(entry.Redirect.Forwards, taken) }
	if err := s.displace(holds); err != nil {
		return err
	}
	for key, entry := range s.node.Record.Entries {
		if key == s.resource.Key() || !holds(entry) {
			continue
		}
		left := slices.DeleteFunc(slices.Clone(entry.Redirect.Forwards), taken)
		if err := s.node.Amend(key, func(e *journal.Entry) { e.Redirect.Forwards = left }); err != nil {
			return err
		}
	}
	return nil
}

// loadRedirects keeps to an order in which the file exists whenever the table does, and is never newer than the table.
func (n *Node) loadRedirects(ctx context.Context, script string, lasting bool) error {
	if n.textAt(redirectPath) == "" {
		if err := n.writeOwnFile(redirectPath, "# Written by Outfit.\n"); err != nil {
			return err
		}
	}
	if _, err := n.Nft(ctx, script, "-f", "-"); err != nil {
		return err
	}
	n.Checkpoint()
	if err := n.writeOwnFile(redirectPath, script); err != nil || !n.HasSystemd() {
		return err
	}
	if n.textAt(redirectLink) != redirectUnitText {
		err := errors.Join(n.writeOwnFile(redirectUnit.UnitPath(), redirectUnitText), n.makeParent(redirectLink))
		if err := errors.Join(err, n.Host.WriteLink(redirectLink, string(redirectUnit.UnitPath()), machine.Unchanged)); err != nil {
			return err
		}
	}
	// The unit is only for the next boot, but the drop-in takes a reload, which a swap needn't wait for.
	if !lasting || n.textAt(redirectDropIn) == redirectDropInText {
		return nil
	}
	if err := n.writeOwnFile(redirectDropIn, redirectDropInText); err != nil {
		return err
	}
	return n.Host.Systemctl(ctx, "daemon-reload")
}

func (n *Node) makeParent(p resource.Path) error {
	return os.MkdirAll(n.real(p.Parent()), 0o755) //nolint:gosec // these are folders of /etc
}

func (n *Node) writeOwnFile(p resource.Path, text string) error {
	if n.textAt(p) == text {
		return nil
	}
	if err := n.makeParent(p); err != nil {
		return err
	}
	return n.Host.WriteFile(p, strings.NewReader(text), 0o644, machine.Unchanged)
}

// dropRedirects removes the rules' file last, since that shows a later run that there is something to remove.
func (n *Node) dropRedirects(ctx context.Context) error {
	// Declaring the table first makes it no error that there is none.
	_, err := n.Nft(ctx, fmt.Sprintf("table %[1]s\ndelete table %[1]s\n", resource.RedirectTable), "-f", "-")
	if err != nil && n.HasProgram("nft") {
		return err
	}
	n.Checkpoint()
	hadDropIn := n.textAt(redirectDropIn) != ""
	paths := []resource.Path{redirectLink, redirectUnit.UnitPath(), redirectPath, redirectPath.Parent()}
	if hadDropIn {
		paths = slices.Insert(paths, 0, redirectDropIn, redirectDropIn.Parent())
	}
	for _, p := range paths {
		if n.Claimed(p) {
			continue // a folder that the filter has made
		}
		if _, err := n.Host.Remove(p); err != nil { // which leaves a folder that isn't empty
			return err
		}
	}
	if !hadDropIn {
		return nil
	}
	return n.Host.Systemctl(ctx, "daemon-reload")
}

// SparePorts implements machine.Writer.
func (s *Step) SparePorts(ctx context.Context, count int) ([]uint16, error) {
	taken := map[uint16]bool{}
	for _, r := range slices.Concat(s.node.Record.Resources(), s.scope.Declaration.Resources) {
		for _, port := range r.Ports() {
			taken[port.Machine] = true
		}
	}
	for _, entry := range s.node.Record.Entries {
		for _, port := range entry.Redirect.Spares {
			taken[port] = true
		}
	}
	var ports []uint16
	for port := uint16(firstSparePort); len(ports) < count; port++ {
		if port == math.MaxUint16 {
			return nil, fmt.Errorf("no port from %d up is free for a further container", firstSparePort)
		}
		if !taken[port] && host.CanListen(ctx, port) {
			ports = append(ports, port)
		}
	}
	return ports, nil
}
