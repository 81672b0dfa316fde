package osv

import "strings"

// OracleLinux is the ecosystem of the records that are converted from Oracle's OVAL feed.
const OracleLinux = "Oracle Linux"

// OracleName returns the name under which those records know one build of a binary package.
//
// Oracle builds some packages again for Ksplice, FIPS and its UEK kernel. Those builds keep the
// name but have epochs and versions of their own, so each kind is filed apart, as in "glibc/ksplice".
// A fix that isn't the same for every architecture names its own, as in "glibc/aarch64".
func OracleName(name, version, architecture string) string {
	switch {
	case strings.Contains(version, ".ksplice"):
		name += "/ksplice"
	case strings.Contains(version, "_fips"):
		name += "/fips"
	case strings.HasSuffix(version, "uek"):
		name += "/uek"
	}
	if architecture != "" {
		name += "/" + architecture
	}
	return name
}
