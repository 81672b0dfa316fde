package host

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/node/machine"
)

// sessionLifetime is how long WireGuard uses a handshake's keys.
const sessionLifetime = 3 * time.Minute

// WireGuardPeers returns an interface's peers, by their public keys.
func (h Host) WireGuardPeers(ctx context.Context, name string) (map[string]machine.Peer, error) {
	var output strings.Builder // it has the private key, so it must reach no error
	if err := h.Run(ctx, Command{Args: []string{"wg", "show", name, "dump"}}, &output); err != nil {
		return nil, err
	}
	return parsePeers(output.String(), time.Now()), nil
}

func parsePeers(dump string, now time.Time) map[string]machine.Peer {
	// The columns of a peer's line. The interface's own has fewer.
	const (
		key        = 0
		endpoint   = 2
		allowedIPs = 3
		handshake  = 4
		columns    = 8
	)
	peers := map[string]machine.Peer{}
	for line := range strings.Lines(dump) {
		fields := strings.Fields(line)
		if len(fields) < columns {
			continue
		}
		seconds, _ := strconv.ParseInt(fields[handshake], 10, 64) // 0 is never
		peers[fields[key]] = machine.Peer{
			AllowedIPs: slices.Sorted(strings.SplitSeq(fields[allowedIPs], ",")),
			Endpoint:   fields[endpoint],
			Connected:  now.Sub(time.Unix(seconds, 0)) < sessionLifetime,
		}
	}
	return peers
}
