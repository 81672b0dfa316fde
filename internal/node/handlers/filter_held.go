package handlers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// The filter's rules are loaded a second time, into a table with the flag `owner`. The kernel lets only the process
// that made such a table change it, and `flush ruleset` passes it over. That process is the machine's own nft, idle.

const (
	heldTable = resource.FilterTable + "_held"
	// heldPath must not match the pattern that /etc/nftables.conf includes.
	heldPath resource.Path = "/etc/outfit/held.nft"
	// heldOthers matches machine.HeldSparesPath. nft refuses to include a missing file by name.
	heldOthers = "/etc/outfit/held-*.nft"
	// heldLink is there only on a node that has managed to hold the table.
	heldLink resource.Path = "/etc/systemd/system/sysinit.target.wants/" + resource.Path(machine.HeldFilterUnit)

	heldUnitText = `# Written by Outfit.
[Unit]
Description=Hold a copy of Outfit's nftables table that can't be flushed
DefaultDependencies=no
After=` + string(machine.FilterUnit) + `
Before=network-pre.target sysinit.target
ConditionPathIsDirectory=` + string(machine.FilterLoadedPath) + `

[Service]
RuntimeDirectory=outfit-filter-held
RuntimeDirectoryMode=0700
ExecStartPre=nft --check -f ` + string(heldPath) + `
# nft reads a command from a pipe that it keeps open itself, and waits for more.
ExecStart=sh -ec 'mkfifo -m 600 "$$0"; exec <>"$$0"; echo "$$1" >&0; exec nft -i' ` +
		string(machine.HeldInput) + ` 'include "` + string(heldPath) + `"'
ExecStartPost=sh -c 'until nft list table ` + heldTable + ` >/dev/null 2>&1; do sleep 0.1; done'
StandardOutput=null
StandardError=journal
TimeoutStartSec=20
Restart=always
RestartSec=1
OOMScoreAdjust=-900
`
)

// heldScript leaves out the redirects, which restrict nothing.
func (f filter) heldScript() string {
	_, body, _ := strings.Cut(f.Rules, "table "+resource.FilterTable+" {\n")
	return fmt.Sprintf("# Written by Outfit.\ntable %s {\n\tflags owner\n%sinclude %q\n", heldTable, body, heldOthers)
}

func heldAtBoot() link {
	return link{&resource.Link{Path: heldLink, Target: resource.LinkTarget(machine.HeldFilterUnit.UnitPath())}}
}

// heldDifferences finds none on a node that can't hold the table, since no apply would mend that.
func heldDifferences(ctx context.Context, node machine.Reader) ([]string, error) {
	found, err := node.Lstat(heldLink)
	if err != nil || found.Kind == machine.Nothing || !node.HasSystemd() {
		return nil, err
	}
	unit, err := node.Unit(ctx, machine.HeldFilterUnit)
	if err != nil || unit.Active() {
		return nil, err
	}
	return []string{"a flush would open its ports, since " + string(machine.HeldFilterUnit) + " is not running"}, nil
}

// releaseHeld deletes the copy, which would go on dropping what new rules let in.
func releaseHeld(ctx context.Context, node machine.Writer) error {
	if !node.HasSystemd() {
		return nil
	}
	unit, err := node.Unit(ctx, machine.HeldFilterUnit)
	if err != nil || !unit.Known && !unit.Active() {
		return err
	}
	err = node.Systemctl(ctx, "stop", machine.HeldFilterUnit)
	resetFailed(ctx, node, machine.HeldFilterUnit)
	return err
}

// hold only warns if it fails, as on an old kernel: the filter itself is loaded.
func hold(ctx context.Context, node machine.Writer, step plan.Step) error {
	err := node.Systemctl(ctx, "start", machine.HeldFilterUnit)
	if err == nil {
		return heldAtBoot().Apply(ctx, node, step)
	}
	node.Warnf("`nft flush ruleset` would open this node's ports until the next apply, since it can't hold a copy of its filter, "+
		"which takes Linux 5.12 and nft 0.9.9: %v", err)
	return errors.Join(releaseHeld(ctx, node), node.Restore(heldLink))
}
