package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/outfit/outfit/internal/node/change"
	"github.com/outfit/outfit/internal/node/engine/dockerapi"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// A boot empties /run and each other tmpfs. While a node has resources there, a unit runs the agent once at each boot, to
// write them again from the ledger. So a secret under /run is never on a disk in the clear.
const (
	restoreArgument = "restore"

	restoreUnit    resource.UnitName = "outfit-restore.service"
	restoreLink    resource.Path     = "/etc/systemd/system/sysinit.target.wants/" + resource.Path(restoreUnit)
	restoreProgram                   = resource.StateFolder + "/restore"

	// Engines and services start after sysinit.target, so none of them needs to know of this unit.
	restoreUnitText = `# Written by Outfit, and removed with the last of its files on a tmpfs.
[Unit]
Description=Put back Outfit's files on tmpfs
DefaultDependencies=no
RequiresMountsFor=` + string(resource.StateFolder) + `
After=local-fs.target systemd-tmpfiles-setup.service systemd-sysusers.service
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=5min
# SELinux lets a shell start a program under /var/lib, and not systemd.
ExecStart=/bin/sh -c 'exec ` + string(restoreProgram) + ` agent ` + restoreArgument + `'
`
)

// volatile returns those of some resources that a boot would take away.
func (n *node) volatile(resources []resource.Resource) []resource.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(r resource.Resource) bool {
		path, writes := r.Path()
		return n.Host.Root != "" || !writes || resource.Is[*resource.Service](r) || !n.Host.IsVolatile(path)
	})
}

// lostAtBoot returns the volatile resources that nothing would put back, though the node could have the unit for it.
func (n *node) lostAtBoot() []resource.Resource {
	if n.whyNoTimer() != "" || hasRestoreUnit() {
		return nil
	}
	return n.volatile(n.Record.Resources())
}

func hasRestoreUnit() bool {
	text, err := os.ReadFile(string(restoreLink))
	_, programErr := os.Stat(string(restoreProgram))
	return err == nil && programErr == nil && string(text) == restoreUnitText
}

// provideForBoot installs the unit if the node has or is to get a volatile resource, and otherwise removes it.
// It always places the program anew, since an older one may not read the ledger that this one writes.
func (n *node) provideForBoot(coming []resource.Resource) error {
	if n.whyNoTimer() != "" {
		return nil
	}
	if len(n.volatile(slices.Concat(coming, n.Record.Resources()))) == 0 {
		return n.removeRestoreUnit()
	}
	if err := placeSelf(string(restoreProgram)); err != nil || hasRestoreUnit() {
		return err
	}
	return n.installUnit(restoreUnit, restoreUnitText, restoreLink)
}

func (n *node) removeRestoreUnit() error {
	if _, err := os.Lstat(string(restoreProgram)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, p := range []resource.Path{restoreLink, restoreUnit.UnitPath(), restoreProgram} {
		if _, err := n.Host.Remove(p); err != nil {
			return err
		}
	}
	return nil
}

// runRestore is the unit's program. What it prints goes to the node's own log.
func runRestore(ctx context.Context) error {
	n := newNode("", dockerapi.Connect, protocol.BuiltTiming(), func(protocol.Event) {})
	defer n.close()
	if err := errors.Join(n.openLedger(ctx, restoreArgument), n.readKeys()); err != nil {
		return err
	}
	var errs []error
	for _, r := range n.volatile(n.Record.Resources()) {
		if err := n.restore(ctx, *n.Record.Entries[r.Key()]); err != nil {
			errs = append(errs, fmt.Errorf("%s %s: %w", r.Body.Type(), r.ID, err))
		}
	}
	return errors.Join(errs...)
}

// restore applies one resource again if it differs. Nothing that follows it has started yet, so nothing falls due.
func (n *node) restore(ctx context.Context, entry journal.Entry) error {
	r := entry.Resource
	handler := handlers.For(r)
	found, err := handler.Observe(ctx, n.Node)
	if err != nil || len(found.Differences) == 0 {
		return err
	}
	if preparer, prepares := handler.(handlers.Preparer); prepares {
		if err := preparer.Prepare(ctx, n.Node); err != nil {
			return err
		}
	}
	tell := func(text string) { fmt.Fprintln(os.Stderr, text) }
	declaration := resource.Declaration{
		Project:   n.Record.Project,
		Node:      n.Record.Node,
		Resources: n.Record.Resources(),
		Roles:     map[string]resource.Role{r.ID: entry.Role},
	}
	writer, err := n.StartApply(change.Scope{Declaration: declaration, Note: tell, Warn: tell}, r, entry.Order, nil)
	if err != nil {
		return err
	}
	// What a release left unfinished stays so, for its revert or the next apply.
	if err := handler.Apply(ctx, writer, plan.Step{Action: plan.Repair}); err != nil || entry.Pending {
		return err
	}
	return writer.Finish()
}
