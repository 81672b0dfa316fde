package agent

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/resource"
)

// overlayDrift says how the interface differs from what its unit made, which stays active whatever becomes of that.
func (n *node) overlayDrift(ctx context.Context) (string, error) {
	drift, err := overlayLinkDrift()
	if drift == "" && err == nil && host.HasProgram("wg") {
		drift, err = n.overlayPeerDrift(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("the interface %s can't be read: %w", resource.OverlayInterface, err)
	} else if drift == "" {
		return "", nil
	}
	return "the interface " + resource.OverlayInterface + " " + drift, nil
}

func overlayLinkDrift() (string, error) {
	links, err := net.Interfaces()
	if err != nil {
		return "", err
	}
	at := slices.IndexFunc(links, func(link net.Interface) bool { return link.Name == resource.OverlayInterface })
	if at < 0 {
		return "is missing", nil
	} else if links[at].Flags&net.FlagUp == 0 {
		return "is down", nil
	}
	addresses, err := links[at].Addrs()
	if err != nil || slices.ContainsFunc(addresses, isIPv4) {
		return "", err
	}
	return "has lost its address", nil
}

func isIPv4(address net.Addr) bool {
	network, isIP := address.(*net.IPNet)
	return isIP && network.IP.To4() != nil
}

func (n *node) overlayPeerDrift(ctx context.Context) (string, error) {
	var config, shown strings.Builder
	// The file's own resource reports one that can't be read, and restoring it syncs the peers.
	if n.host.Read(resource.OverlayConfig, func(r io.Reader) error { _, err := io.Copy(&config, r); return err }) != nil {
		return "", nil //nolint:nilerr // see above
	}
	if err := n.host.Run(ctx, host.Command{Args: []string{"wg", "show", resource.OverlayInterface, "peers"}}, &shown); err != nil {
		return "doesn't answer wg", context.Cause(ctx)
	}
	var wanted []string
	for line := range strings.Lines(config.String()) {
		if key, isKey := strings.CutPrefix(line, "PublicKey = "); isKey {
			wanted = append(wanted, strings.TrimSpace(key))
		}
	}
	slices.Sort(wanted)
	if slices.Equal(slices.Compact(wanted), slices.Sorted(strings.FieldsSeq(shown.String()))) {
		return "", nil
	}
	return "has other peers than " + string(resource.OverlayConfig) + " lists", nil
}
