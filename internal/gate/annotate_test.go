package gate

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
)

func TestABuildStepIsShownWithoutItsArguments(t *testing.T) {
	for createdBy, want := range map[string]string{
		"":                                      "",
		"COPY app /app # buildkit":              "COPY app /app",
		"/bin/sh -c #(nop)  ADD file:abc in / ": "ADD file:abc in /",
		"/bin/sh -c apk add curl":               "RUN apk add curl",
		"RUN |2 ARG=hidden B=c d /bin/sh -c set -eux; \t\tmake # buildkit": "RUN set -eux; make",
		"RUN |1 ARG=hidden /bin/bash -o pipefail -c make":                  "RUN make",
		"RUN |1 ARG=hidden make install":                                   "RUN",
		strings.Repeat("é", 49):                                            strings.Repeat("é", 48) + "...",
	} {
		if got := stepText(createdBy); got != want {
			t.Errorf("%q: got %q, want %q", createdBy, got, want)
		}
	}
}

func TestALayerGetsItsStepOnlyIfTheHistoryFits(t *testing.T) {
	var r oci.Runnable
	r.Manifest.Layers = []v1.Descriptor{{Digest: "sha256:a"}, {Digest: "sha256:b"}}
	r.Config.History = []v1.History{{CreatedBy: "ADD a"}, {CreatedBy: "ENV x", EmptyLayer: true}, {CreatedBy: "ADD b"}}
	if got := readableLayers(r)[1].String(); got != "layer 2 (ADD b)" {
		t.Errorf("got %s", got)
	}
	r.Config.History = r.Config.History[1:]
	if got := readableLayers(r)[0].String(); got != "layer 1 (sha256:a)" {
		t.Errorf("got %s", got)
	}
}

func TestVEXKnowsAnImageByItsUpstreamAndNotByALaterTag(t *testing.T) {
	source, err := oci.ParseSource("redis:7")
	if err != nil {
		t.Fatal(err)
	}
	held := mirror.NewPinned("cache/server", "sha256:a")
	held.Source = &source
	if got := vexImage(held, oci.Runnable{}); got.Tag != "" || !slices.Contains(got.Names, "docker.io/library/redis") {
		t.Errorf("an image that a node holds is %+v", got)
	}
	declared := held
	declared.Reference = "redis:7"
	if got := vexImage(declared, oci.Runnable{}); got.Tag != "7" {
		t.Errorf("a declared image is %+v", got)
	}
}
