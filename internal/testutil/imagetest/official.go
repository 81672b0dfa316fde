package imagetest

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// officialPlatforms are typical of Docker's official images.
var officialPlatforms = []v1.Platform{
	{OS: "linux", Architecture: "amd64"},
	{OS: "linux", Architecture: "arm", Variant: "v5"},
	{OS: "linux", Architecture: "arm", Variant: "v7"},
	{OS: "linux", Architecture: "arm64", Variant: "v8"},
	{OS: "linux", Architecture: "386"},
	{OS: "linux", Architecture: "ppc64le"},
	{OS: "linux", Architecture: "riscv64"},
	{OS: "linux", Architecture: "s390x"},
	{OS: "windows", Architecture: "amd64", OSVersion: "10.0.20348.1"},
	{OS: "windows", Architecture: "amd64", OSVersion: "10.0.26100.1"},
}

// Native is this machine's platform, as Official.Content names it.
const Native = "linux/" + runtime.GOARCH

// Official is an index that is shaped like an official image's.
type Official struct {
	Index v1.Descriptor
	// Content has each OS/ARCHITECTURE's manifests, configurations and layers, with those of its attestations.
	Content map[string][]digest.Digest
}

// Official stores an index of eight Linux platforms, each with an attestation, and two Windows ones. This
// machine's platform has the layers. Each other Linux platform has version 1 of the Debian package only-on-ARCHITECTURE.
func (l Layout) Official(config v1.ImageConfig, layers ...Layer) Official {
	official := Official{Content: map[string][]digest.Digest{}}
	var children []v1.Descriptor
	for _, platform := range officialPlatforms {
		name := platform.OS + "/" + platform.Architecture
		own := layers
		if name != Native {
			own = []Layer{layerOnlyOn(platform)}
		}
		manifests := []v1.Descriptor{l.ImageFor(platform, config, own...)}
		if platform.OS == "linux" {
			manifests = append(manifests, l.attestation(manifests[0]))
		}
		for _, manifest := range manifests {
			official.Content[name] = append(official.Content[name], l.contentOf(manifest)...)
		}
		children = append(children, manifests...)
	}
	official.Index = l.Index(children...)
	return official
}

func layerOnlyOn(platform v1.Platform) Layer {
	if platform.OS == "windows" {
		return Gzip(Tar("Files/Windows/System32/cmd.exe=MZ" + platform.OSVersion))
	}
	return Gzip(Tar(Debian("only-on-" + platform.Architecture + " 1")...))
}

// attestation stores one as BuildKit does.
func (l Layout) attestation(subject v1.Descriptor) v1.Descriptor {
	unknown := v1.Platform{OS: "unknown", Architecture: "unknown"}
	statement := fmt.Appendf(nil, `{"_type": "https://in-toto.io/Statement/v0.1", "subject": [{"digest": {"sha256": %q}}]}`, subject.Digest.Encoded())
	manifest := l.ImageFor(unknown, v1.ImageConfig{}, Layer{"application/vnd.in-toto+json", statement, digest.FromBytes(statement)})
	manifest.Annotations = map[string]string{
		"vnd.docker.reference.type":   "attestation-manifest",
		"vnd.docker.reference.digest": subject.Digest.String(),
	}
	return manifest
}

func (l Layout) contentOf(described v1.Descriptor) []digest.Digest {
	var manifest v1.Manifest
	Check(json.Unmarshal(Must(os.ReadFile(l.BlobPath(described.Digest))), &manifest))
	content := []digest.Digest{described.Digest, manifest.Config.Digest}
	for _, layer := range manifest.Layers {
		content = append(content, layer.Digest)
	}
	return content
}

// PlatformsIn returns, sorted, each OS/ARCHITECTURE that has a digest which a text names, such as a log of requests.
func (o Official) PlatformsIn(text string) []string {
	var platforms []string
	for name, content := range o.Content {
		if slices.ContainsFunc(content, func(id digest.Digest) bool { return strings.Contains(text, id.Encoded()) }) {
			platforms = append(platforms, name)
		}
	}
	slices.Sort(platforms)
	return platforms
}
