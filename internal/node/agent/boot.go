package agent

import (
	"context"
	"os"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

// Podman has no daemon to start containers at boot, so a unit does that for Outfit's own.
const (
	bootUnit resource.UnitName = "outfit-containers.service"

	bootUnitText = `# Written by Outfit, and removed with its last container.
[Unit]
Description=Start Outfit's containers on Podman
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
RemainAfterExit=yes
# If one container made the unit fail, systemd would signal all the others.
ExecStart=-podman start --all --filter label=` + bootLabel + `=true
ExecStop=-podman stop --all --filter label=` + bootLabel + `=true
TimeoutStopSec=10min

[Install]
WantedBy=multi-user.target
`
)

func (n *node) needsBootUnit() bool { return n.engine.Name == engine.Podman && n.host.HasSystemd() }

func (n *node) hasBootUnit() bool {
	text, err := os.ReadFile("/etc/systemd/system/multi-user.target.wants/" + string(bootUnit))
	return err == nil && string(text) == bootUnitText
}

func (w *work) ensureBootUnit(ctx context.Context) error {
	if !w.needsBootUnit() {
		return nil
	}
	if !w.hasBootUnit() {
		if err := w.writeUnit(bootUnit, bootUnitText); err != nil {
			return err
		}
		if err := w.host.Systemctl(ctx, "enable", bootUnit); err != nil {
			return err
		}
	}
	// Starting it now is what makes it stop the containers in good order at shutdown.
	return w.host.Systemctl(ctx, "start", bootUnit)
}

func (w *work) removeBootUnit(ctx context.Context) error {
	if w.record.Claims[bootUnit.UnitPath()] == nil {
		return nil
	}
	return w.retireUnit(ctx, "", bootUnit, journal.UnitBefore{}, bootUnit.UnitPath())
}
