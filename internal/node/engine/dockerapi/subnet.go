package dockerapi

import (
	"context"
	"net/netip"
	"slices"

	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/node/engine"
)

// subnetBits leaves a module 253 addresses. Docker's own pools hold only 31 networks, most of them a /16.
const subnetBits = 24

var (
	// subnetRanges start where Docker would, since that is what admins keep free for it.
	subnetRanges = []netip.Prefix{
		netip.MustParsePrefix("172.18.0.0/15"),
		netip.MustParsePrefix("172.20.0.0/14"),
		netip.MustParsePrefix("172.24.0.0/13"),
		netip.MustParsePrefix("192.168.128.0/17"),
		netip.MustParsePrefix("10.224.0.0/12"),
	}
	podmanPool = netip.MustParsePrefix("10.89.0.0/16")
)

// hasSuitablePools reports whether to leave a subnet to the engine. Podman's pools are large enough, and
// pools that an admin gave Docker avoid networks that Outfit can't see.
func (e *Client) hasSuitablePools(ctx context.Context, reserved []netip.Prefix) bool {
	pools := []netip.Prefix{podmanPool}
	if e.name == engine.Docker {
		pools = nil
		result, _ := e.api.Info(ctx, client.InfoOptions{}) // if the engine is down, the next request says so
		for _, pool := range result.Info.DefaultAddressPools {
			pools = append(pools, pool.Base)
		}
	}
	clashes := func(pool netip.Prefix) bool { return slices.ContainsFunc(reserved, pool.Overlaps) }
	return len(pools) > 0 && !slices.ContainsFunc(pools, clashes)
}

// subnets lists those of the engine's networks. On Podman a network has no route until a container runs on it.
func (e *Client) subnets(ctx context.Context) ([]netip.Prefix, error) {
	listed, err := e.api.NetworkList(ctx, client.NetworkListOptions{})
	var subnets []netip.Prefix
	for _, item := range listed.Items {
		for _, config := range item.IPAM.Config {
			subnets = append(subnets, config.Subnet)
		}
	}
	return subnets, err
}

// freeSubnet returns the first that overlaps nothing that is taken.
func freeSubnet(taken []netip.Prefix) (netip.Prefix, bool) {
	for _, within := range subnetRanges {
		for start := within.Addr().As4(); within.Contains(netip.AddrFrom4(start)); {
			subnet := netip.PrefixFrom(netip.AddrFrom4(start), subnetBits)
			if !slices.ContainsFunc(taken, subnet.Overlaps) {
				return subnet, true
			}
			start[2]++
			if start[2] == 0 {
				start[1]++
			}
		}
	}
	return netip.Prefix{}, false
}
