package agent

import (
	"context"
	"errors"
	"strings"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

const unitMode resource.Mode = 0o644

func (w *work) writeUnit(name resource.UnitName, text string) error {
	if err := w.occupy(name.UnitPath()); err != nil {
		return err
	}
	return w.host.WriteFile(name.UnitPath(), strings.NewReader(text), unitMode, rootOwner)
}

// retireUnit leaves a unit as it was found: one that was running keeps running.
func (w *work) retireUnit(ctx context.Context, owner resource.Key, name resource.UnitName, before journal.UnitBefore, files ...resource.Path) error {
	unit, err := w.host.Unit(ctx, name)
	if err == nil && !before.Active && (unit.Known || unit.Active()) {
		err = w.host.Systemctl(ctx, "stop", name)
	}
	if err == nil && unit.FileState == "enabled" && (!before.Enabled || len(files) > 0) {
		err = w.host.Systemctl(ctx, "disable", name)
	}
	if err != nil {
		return err
	}
	if len(files) > 0 {
		_ = w.host.Systemctl(ctx, "reset-failed", name) // or a failed unit would stay listed for good
		if err := w.release(owner, files...); err != nil {
			return err
		}
		if err := w.host.Systemctl(ctx, "daemon-reload"); err != nil {
			return err
		}
	}
	// The machine's own unit may be gone or broken. That must not hold up every later apply.
	if err := w.reinstateUnit(ctx, name, before, len(files) > 0); err != nil {
		w.warn("%s is not as it was before Outfit managed it: %v", name, err)
	}
	return nil
}

func (w *work) reinstateUnit(ctx context.Context, name resource.UnitName, before journal.UnitBefore, textChanged bool) error {
	unit, err := w.host.Unit(ctx, name)
	switch {
	case err != nil:
		return err
	case !unit.Known && unit.Active():
		return w.host.Systemctl(ctx, "stop", name)
	case !unit.Known || !textChanged:
		return nil
	}
	if before.Enabled {
		err = w.host.Systemctl(ctx, "enable", name)
	}
	if before.Active {
		err = errors.Join(err, w.host.Systemctl(ctx, "restart", name))
	}
	return err
}
