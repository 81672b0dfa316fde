package external

import (
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAliasesAreOneFindingAndABulletinIsSeveral(t *testing.T) {
	finding := func(pkg, fixed string, severity policy.Severity, id string, aliases ...string) policy.Finding {
		return policy.Finding{ID: id, Aliases: aliases, Package: pkg, Fixed: fixed, Severity: severity}
	}
	reported := []policy.Finding{
		finding("a", "", policy.Medium, "CVE-1", "GO-1"),
		finding("a", "2", policy.Low, "GHSA-a", "CVE-1"),
		finding("a", "", policy.Critical, "GO-1"),
		finding("b", "", policy.Low, "CVE-1"),
		finding("c", "3", policy.High, "ELSA-1", "CVE-2", "CVE-3"),
		finding("d", "", policy.Low, "CVE-4", "DSA-1"),
		finding("d", "", policy.High, "CVE-5", "DSA-1"),
	}
	for range 2 {
		expect(t, imagetest.Must(mergeAliases(reported)), []policy.Finding{
			finding("a", "2", policy.Critical, "CVE-1", "GHSA-a", "GO-1"),
			finding("b", "", policy.Low, "CVE-1"),
			finding("c", "3", policy.High, "CVE-2", "ELSA-1"),
			finding("c", "3", policy.High, "CVE-3", "ELSA-1"),
			finding("d", "", policy.Low, "CVE-4", "DSA-1"),
			finding("d", "", policy.High, "CVE-5", "DSA-1"),
		})
		slices.Reverse(reported)
	}
}
