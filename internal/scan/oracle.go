package scan

import (
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/scan/osv"
)

// oracleArchitectures has RPM's name for each architecture that Oracle publishes images for.
var oracleArchitectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// oracleNames returns the names under which Oracle's bulletins may list a binary package.
func oracleNames(pkg Package, platform string) []string {
	names := []string{osv.OracleName(pkg.Name, pkg.Version, "")}
	for _, architecture := range oracleHosts(pkg, platform) {
		names = append(names, osv.OracleName(pkg.Name, pkg.Version, architecture))
	}
	return names
}

// oracleHosts returns the architectures whose fixes apply. A bulletin goes by the system's
// architecture, which a noarch or i686 package doesn't tell. When in doubt, every one applies.
func oracleHosts(pkg Package, platform string) []string {
	all := []string{"aarch64", "x86_64"}
	if slices.Contains(all, pkg.Architecture) {
		return []string{pkg.Architecture}
	}
	for part := range strings.SplitSeq(platform, "/") {
		if architecture, known := oracleArchitectures[part]; known {
			return []string{architecture}
		}
	}
	return append(all, "i386")
}
