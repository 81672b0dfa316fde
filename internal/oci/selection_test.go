package oci

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

func TestASelectionPicksWhatItsMachinesWouldRun(t *testing.T) {
	var index Manifest
	add := func(name string, platform *v1.Platform, about string) {
		annotations := map[string]string{attestationSubject: about}
		index.Manifests = append(index.Manifests, v1.Descriptor{Digest: digest.Digest(name), Platform: platform, Annotations: annotations})
	}
	unknown := &v1.Platform{OS: "unknown", Architecture: "unknown"}
	add("v3", &v1.Platform{OS: "linux", Architecture: "amd64", Variant: "v3"}, "")
	add("amd64", &v1.Platform{OS: "linux", Architecture: "amd64"}, "")
	add("arm64", &v1.Platform{OS: "linux", Architecture: "arm64", Variant: "v8"}, "")
	add("windows", &v1.Platform{OS: "windows", Architecture: "amd64"}, "")
	add("about-amd64", unknown, "amd64")
	add("about-windows", unknown, "windows")
	add("about-nothing", unknown, "absent")
	add("unstated", nil, "")
	for _, c := range []struct {
		selection Selection
		want      string
	}{
		{nil, "v3 amd64 arm64 about-amd64"},
		{Selection{Linux("amd64")}, "amd64 about-amd64"},
		{Selection{{"linux", "amd64", "v3"}, Linux("arm64")}, "v3 arm64"},
		{Selection{Linux("s390x")}, ""},
	} {
		var got []string
		for _, child := range c.selection.Children(index) {
			got = append(got, string(child.Digest))
		}
		if want := strings.Fields(c.want + " about-nothing unstated"); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c.selection, got, want)
		}
	}
}
