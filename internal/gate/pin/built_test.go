package pin

import (
	"runtime"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

func TestAnImageIsBuiltForItsNodesPlatforms(t *testing.T) {
	// An empty architecture is that of a node which has never been seen.
	for _, c := range []struct{ nodes, locked, needed, kept string }{
		{"", "", runtime.GOARCH, runtime.GOARCH},
		{"", "s390x", "s390x", "s390x"},
		{"arm64,arm64", "", "arm64", "arm64"},
		{"arm64", "amd64", "arm64", "arm64"},
		{"arm64,amd64", "amd64", "amd64,arm64", "amd64,arm64"},
		{"arm64", "amd64,arm64", "arm64", "amd64,arm64"},
		{"arm64,", "amd64", "amd64,arm64", "amd64,arm64"},
	} {
		earlier := lockfile.Image{Build: &lockfile.Build{}}
		for _, platform := range platformsOf(c.locked) {
			earlier.Build.Platforms = append(earlier.Build.Platforms, platform.String())
		}
		pinner := Pinner{NodePlatforms: func(project.Image) []oci.Platform { return platformsOf(c.nodes) }}
		got := (&pass{lookups: &lookups{Pinner: pinner}}).platformsFor(project.Image{}, earlier)
		if oci.JoinPlatforms(got.needed) != oci.JoinPlatforms(platformsOf(c.needed)) || oci.JoinPlatforms(got.kept) != oci.JoinPlatforms(platformsOf(c.kept)) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func platformsOf(architectures string) (platforms []oci.Platform) {
	if architectures == "" {
		return nil
	}
	for architecture := range strings.SplitSeq(architectures, ",") {
		platforms = append(platforms, oci.Linux(architecture))
	}
	return platforms
}
