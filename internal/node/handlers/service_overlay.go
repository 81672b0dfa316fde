package handlers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// overlayDrift says how the interface differs from what its unit made. The unit stays active whatever becomes of the interface.
func overlayDrift(ctx context.Context, node machine.Reader) (string, error) {
	drift, err := overlayInterfaceDrift(ctx, node)
	if err != nil {
		return "", fmt.Errorf("the interface %s can't be read: %w", resource.OverlayInterface, err)
	}
	if drift == "" {
		return "", nil
	}
	return "the interface " + resource.OverlayInterface + " " + drift, nil
}

func overlayInterfaceDrift(ctx context.Context, node machine.Reader) (string, error) {
	state, err := node.Interface(resource.OverlayInterface)
	switch {
	case err != nil:
		return "", err
	case !state.Exists:
		return "is missing", nil
	case !state.Up:
		return "is down", nil
	case !state.HasIPv4:
		return "has lost its address", nil
	case !node.HasProgram("wg"):
		return "", nil
	default:
		return overlayPeerDrift(ctx, node)
	}
}

func overlayPeerDrift(ctx context.Context, node machine.Reader) (string, error) {
	config, err := readText(node, resource.OverlayConfig)
	if err != nil {
		return "", nil //nolint:nilerr // the file's own resource reports this, and repairing it syncs the peers
	}
	peers, err := node.WireGuardPeers(ctx, resource.OverlayInterface)
	if err != nil {
		return "doesn't answer wg", context.Cause(ctx)
	}
	var configured []string
	for line := range strings.Lines(config) {
		if key, isKey := strings.CutPrefix(line, "PublicKey = "); isKey {
			configured = append(configured, strings.TrimSpace(key))
		}
	}
	slices.Sort(configured)
	slices.Sort(peers)
	if slices.Equal(slices.Compact(configured), peers) {
		return "", nil
	}
	return "has other peers than " + string(resource.OverlayConfig) + " lists", nil
}
