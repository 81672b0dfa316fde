package handlers

import (
	"context"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// bootUnitLink is what enabling the unit makes.
const bootUnitLink = "/etc/systemd/system/multi-user.target.wants/" + resource.Path(machine.BootUnit)

const bootUnitText = `# Written by Outfit, and removed with its last container.
[Unit]
Description=Start Outfit's containers on Podman
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
RemainAfterExit=yes
# If one container made the unit fail, systemd would signal all the others.
ExecStart=-podman start --all --filter label=` + machine.BootLabel + `=true
ExecStop=-podman stop --all --filter label=` + machine.BootLabel + `=true
TimeoutStopSec=10min

[Install]
WantedBy=multi-user.target
`

// needsBootUnit is true on Podman, which has no daemon to start containers at boot.
func needsBootUnit(ctx context.Context, node machine.Reader) bool {
	name, _ := node.EngineName(ctx) // the caller has just used the engine
	return name == engine.Podman && node.HasSystemd()
}

func hasBootUnit(node machine.Reader) bool {
	enabled, err := node.Lstat(bootUnitLink)
	if err != nil || enabled.Kind != machine.Link {
		return false
	}
	content, err := readText(node, machine.BootUnit.UnitPath())
	return err == nil && content == bootUnitText
}

func ensureBootUnit(ctx context.Context, node machine.Writer) error {
	if !needsBootUnit(ctx, node) {
		return nil
	}
	if !hasBootUnit(node) {
		if err := writeUnit(node, machine.BootUnit, bootUnitText); err != nil {
			return err
		}
		if err := node.Systemctl(ctx, "enable", machine.BootUnit); err != nil {
			return err
		}
	}
	// Only a unit that has been started stops the containers in good order at shutdown.
	return node.Systemctl(ctx, "start", machine.BootUnit)
}

func removeBootUnit(ctx context.Context, node machine.Writer) error {
	if !node.Claimed(machine.BootUnit.UnitPath()) {
		return nil
	}
	return retireUnit(ctx, node, machine.BootUnit, machine.UnitBefore{}, machine.BootUnit.UnitPath())
}
