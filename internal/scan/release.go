package scan

import (
	"fmt"
	"strings"
)

// Release is what os-release says.
type Release struct {
	ID, Version string
}

func parseRelease(text string) Release {
	var release Release
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch value = strings.Trim(value, `"'`); key {
		case "ID":
			release.ID = value
		case "VERSION_ID":
			release.Version = value
		}
	}
	return release
}

// ecosystem returns OSV's name for the release, if its packages are in the given format.
func (r Release) ecosystem(format Format) (string, error) {
	parts := strings.Split(r.Version, ".")
	switch {
	case r.ID == "":
		return "", fmt.Errorf("it has %s packages, but no os-release says which distribution they are from", format)
	case r.ID == "debian" && format == Dpkg && r.Version != "":
		return "Debian:" + parts[0], nil
	case r.ID == "alpine" && format == Apk && len(parts) >= 2:
		return "Alpine:v" + parts[0] + "." + parts[1], nil
	default:
		return "", fmt.Errorf("%s packages on %q are not covered: the scanner knows numbered releases of Debian and Alpine",
			format, strings.TrimSpace(r.ID+" "+r.Version))
	}
}
