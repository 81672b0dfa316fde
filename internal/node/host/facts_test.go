package host

import "testing"

func TestOnlyARouteToEverywhereThatLeadsSomewhereIsADefaultRoute(t *testing.T) {
	const (
		zeros  = "00000000000000000000000000000000"
		local4 = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\neth0\t0000B10A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\n"
		reject = zeros + " 00 " + zeros + " 00 " + zeros + " ffffffff 00000001 00000000 00200200       lo\n"
	)
	for name, c := range map[string]struct {
		routes4, routes6 string
		want             bool
	}{
		"only the local network": {local4, reject, false},
		"half of all addresses":  {local4 + "tun0\t00000000\t00000000\t0001\t0\t0\t0\t00000080\t0\n", "", false},
		"IPv4":                   {local4 + "eth0\t00000000\t0100B10A\t0003\t0\t0\t0\t00000000\t0\n", reject, true},
		"IPv6":                   {local4, reject + zeros + " 00 " + zeros + " 00 fe800000000000000000000000000001 00000400 00000001 00000000 00000003     eth0\n", true},
	} {
		if got := hasDefaultRoute(c.routes4, c.routes6); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
