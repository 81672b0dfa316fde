package handlers

import (
	"context"
	"fmt"
	"maps"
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
	configured := configuredPeers(config)
	keys := slices.Sorted(maps.Keys(configured))
	listed := " than " + string(resource.OverlayConfig) + " lists"
	if !slices.Equal(keys, slices.Sorted(maps.Keys(peers))) {
		return "has other peers" + listed, nil
	}
	for _, key := range keys {
		wanted := configured[key]
		switch peer := peers[key]; {
		case !slices.Equal(peer.AllowedIPs, wanted.AllowedIPs):
			return "routes other addresses to a peer" + listed, nil
		// WireGuard itself follows a peer that answers from elsewhere, as through a NAT.
		case wanted.Endpoint != "" && peer.Endpoint != wanted.Endpoint && !peer.Connected:
			return "dials a peer at " + peer.Endpoint + ", not " + wanted.Endpoint, nil
		}
	}
	return "", nil
}

// configuredPeers reads a file that Outfit wrote, in which each peer's key comes first.
func configuredPeers(config string) map[string]machine.Peer {
	peers := map[string]machine.Peer{}
	var key string
	for line := range strings.Lines(config) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " = ")
		if name == "PublicKey" {
			key = value
		}
		peer := peers[key]
		switch name {
		case "AllowedIPs":
			peer.AllowedIPs = slices.Sorted(strings.SplitSeq(value, ", "))
		case "Endpoint":
			peer.Endpoint = value
		}
		if key != "" {
			peers[key] = peer
		}
	}
	return peers
}
