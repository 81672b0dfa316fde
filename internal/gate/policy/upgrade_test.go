package policy

import (
	"fmt"
	"testing"
)

func TestAnUpgradeGoesToTheHighestFixInItsEcosystemsOrder(t *testing.T) {
	for _, c := range []struct{ purlType, installed, lower, higher, want string }{
		{"deb", "1.0", "2.0-1", "1:1.5-1", "1:1.5-1"},
		{"deb", "1.0", "3.0.13~rc1", "3.0.13", "3.0.13"},
		{"deb", "1.0", "1.2-1+deb12u9", "1.2-1+deb12u10", "1.2-1+deb12u10"},
		{"apk", "1.0", "1.2_rc1-r10", "1.2-r2", "1.2-r2"},
		{"rpm", "1.0", "0:1.2-9.el9", "0:1.2-10.el9", "0:1.2-10.el9"},
		{"pypi", "1.0", "2.0rc1", "2.0.post1", "2.0.post1"},
		{"maven", "1.0", "2.0-beta9", "2.0.0.Final", "2.0.0.Final"},
		{"golang", "1.0.0", "1.21.9", "1.21.11", "1.21.11"},
		{"golang", "go1.21.0", "1.21.9, 1.22.2", "1.22.4, 1.20.9, 1.21.11", "1.21.11"},
		{"", "7.2.4", "7.2.9", "7.2.11", "7.2.11"},
	} {
		a := Finding{ID: "A", PURL: "pkg:" + c.purlType + "/p", Version: c.installed, Fixed: c.lower}
		b := a
		b.ID = "B"
		b.Fixed = c.higher
		for _, findings := range [][]Finding{{a, b}, {b, a}} {
			if got := upgradesFor(findings); len(got) != 1 || got[0].To != c.want {
				t.Errorf("%+v: got %v", c, got)
			}
		}
	}
}

func TestUpgradesAreGroupedBySourcePackageAndFile(t *testing.T) {
	got := fmt.Sprint(upgradesFor([]Finding{
		{ID: "A", Package: "libssl3", Source: "openssl", Fixed: "2"},
		{ID: "A", Package: "openssl", Fixed: "2"},
		{ID: "B", Package: "openssl", Fixed: "3"},
		{ID: "C", Package: "openssl"},
		{ID: "D", Package: "stdlib", Path: "/a", Fixed: "2"},
		{ID: "D", Package: "stdlib", Path: "/b", Fixed: "2"},
		{ID: "MAL-1", Package: "pad"},
	}))
	const want = "[upgrade openssl to 3 clears 2 findings openssl has no fix yet for 1 finding " +
		"upgrade stdlib to 2 clears 1 finding upgrade stdlib to 2 clears 1 finding remove pad, which is malware]"
	if got != want {
		t.Errorf("got %s", got)
	}
}
