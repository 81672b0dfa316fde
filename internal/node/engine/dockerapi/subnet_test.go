package dockerapi

import (
	"net/netip"
	"slices"
	"testing"
)

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func TestASubnetOverlapsNothingThatIsTaken(t *testing.T) {
	for want, taken := range map[string][]netip.Prefix{
		"172.18.0.0/24":    prefixes("172.17.0.0/16", "fd00::/8"),
		"172.18.1.0/24":    prefixes("172.18.0.53/32"),
		"172.20.0.0/24":    prefixes("172.18.0.0/16", "172.19.0.0/16"),
		"192.168.128.0/24": prefixes("172.16.0.0/12"),
		"10.224.0.0/24":    prefixes("172.16.0.0/12", "192.168.0.0/16"),
		"invalid Prefix":   prefixes("172.16.0.0/12", "192.168.0.0/16", "10.0.0.0/8"),
	} {
		if got, found := freeSubnet(taken); got.String() != want || found != got.IsValid() {
			t.Errorf("beside %v: got %v, want %s", taken, got, want)
		}
	}
}

func TestHundredsOfModulesGetASubnetEach(t *testing.T) {
	var taken []netip.Prefix
	for range 300 {
		subnet, found := freeSubnet(taken)
		if !found || !subnet.Addr().IsPrivate() || slices.Contains(taken, subnet) {
			t.Fatalf("after %d: got %v", len(taken), subnet)
		}
		taken = append(taken, subnet)
	}
}
