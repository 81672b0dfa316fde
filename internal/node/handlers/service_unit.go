package handlers

import (
	"context"
	"errors"
	"strings"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

const unitMode resource.Mode = 0o644

func writeUnit(node machine.Writer, name resource.UnitName, content string) error {
	return node.WriteFile(name.UnitPath(), strings.NewReader(content), unitMode, rootOwner)
}

// resetFailed lifts a unit's start limit, and takes a failed unit off systemd's list.
func resetFailed(ctx context.Context, node machine.Writer, name resource.UnitName) {
	_ = node.Systemctl(ctx, "reset-failed", name) // it fails if there is nothing to reset
}

func warnUnitNotRestored(node machine.Writer, name resource.UnitName, err error) {
	node.Warnf("%s is not as it was before Outfit managed it: %v", name, err)
}

// retireUnit leaves a unit as it was found: one that was running keeps running.
func retireUnit(ctx context.Context, node machine.Writer, name resource.UnitName, before machine.UnitBefore, files ...resource.Path) error {
	unit, err := node.Unit(ctx, name)
	if err == nil && !before.Active && (unit.Known || unit.Active()) {
		err = node.Systemctl(ctx, "stop", name)
	}
	if err == nil && unit.FileState == "enabled" && (!before.Enabled || len(files) > 0) {
		err = node.Systemctl(ctx, "disable", name)
	}
	if err != nil {
		return err
	}
	if len(files) > 0 {
		resetFailed(ctx, node, name)
		if err := node.Restore(files...); err != nil {
			return err
		}
		if err := node.ReloadSystemd(ctx); err != nil {
			return err
		}
	}
	// The machine's own unit may be gone or broken. That must not hold up every later apply.
	if err := reinstateUnit(ctx, node, name, before, len(files) > 0); err != nil {
		warnUnitNotRestored(node, name, err)
	}
	return nil
}

func reinstateUnit(ctx context.Context, node machine.Writer, name resource.UnitName, before machine.UnitBefore, textChanged bool) error {
	unit, err := node.Unit(ctx, name)
	switch {
	case err != nil:
		return err
	case !unit.Known && unit.Active():
		return node.Systemctl(ctx, "stop", name)
	case !unit.Known || !textChanged:
		return nil
	}
	if before.Enabled {
		err = node.Systemctl(ctx, "enable", name)
	}
	if before.Active {
		err = errors.Join(err, node.Systemctl(ctx, "restart", name))
	}
	return err
}
