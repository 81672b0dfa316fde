package upgrade

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/version"
)

// OfficialReleases is where Kubernetes publishes its programs.
const OfficialReleases = "https://dl.k8s.io/release"

// The keys of the components' ConfigMap.
const (
	componentsKey = "components"
	versionKey    = "kubernetesVersion"
)

// Component is a file, or with Extract a tar archive for a folder, that nodes install.
type Component struct {
	URL         string        `json:"url"`
	Hash        digest.Digest `json:"hash"`
	InstallPath string        `json:"install_path"`
	Extract     bool          `json:"extract"`
	// Architecture keeps it to some nodes.
	Architecture string `json:"architecture,omitempty"`
}

// Check returns what is wrong with each key.
func (c Component) Check() map[string]error {
	wrong := map[string]error{}
	if parsed, err := url.Parse(c.URL); err != nil || parsed.Hostname() == "" ||
		parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.User != nil {
		wrong["url"] = errors.New("a component's url is an https or http URL, with no login")
	}
	if c.Hash.Validate() != nil {
		wrong["hash"] = fmt.Errorf("%q is not a hash such as sha256:<64 hex digits>", c.Hash)
	}
	if !path.IsAbs(c.InstallPath) || path.Clean(c.InstallPath) != c.InstallPath || c.InstallPath == "/" {
		wrong["install_path"] = fmt.Errorf("%q is not a plain absolute path", c.InstallPath)
	}
	if !slices.Contains([]string{"", "amd64", "arm64"}, c.Architecture) {
		wrong["architecture"] = fmt.Errorf("%q is neither amd64 nor arm64", c.Architecture)
	}
	return wrong
}

// IsFor reports whether a node of an architecture installs it.
func (c Component) IsFor(architecture string) bool {
	return c.Architecture == "" || c.Architecture == architecture
}

// Official returns a release's kubeadm, kubelet and kubectl, without their hashes.
func Official(releases string, v version.Version) (components []Component) {
	for _, architecture := range []string{"amd64", "arm64"} {
		for _, program := range []string{"kubeadm", "kubelet", "kubectl"} {
			address := fmt.Sprintf("%s/%s/bin/linux/%s/%s", strings.TrimSuffix(releases, "/"), Text(v), architecture, program)
			components = append(components, Component{URL: address, InstallPath: "/usr/bin/" + program, Architecture: architecture})
		}
	}
	return components
}

// EncodeComponents returns their ConfigMap's name and data.
func EncodeComponents(v version.Version, components []Component) (string, map[string]string) {
	encoded, _ := json.MarshalIndent(components, "", "  ") // it has only text and truths
	data := map[string]string{componentsKey: string(encoded), versionKey: Text(v)}
	return nameOf(data), data
}

func nameOf(data map[string]string) string {
	encoded, _ := json.Marshal(data) // which sorts the keys
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("outfit-components-%x", sum[:16])
}

// DecodeComponents trusts a ConfigMap's data only if its name is their hash.
func DecodeComponents(name string, data map[string]string, v version.Version) (components []Component, _ error) {
	if nameOf(data) != name {
		return nil, errors.New("its content isn't what it is named for")
	} else if data[versionKey] != Text(v) {
		return nil, fmt.Errorf("it is for %s, not %s", data[versionKey], Text(v))
	} else if json.Unmarshal([]byte(data[componentsKey]), &components) != nil || len(components) == 0 {
		return nil, errors.New("it has no list of components")
	}
	for _, c := range components {
		if wrong := c.Check(); len(wrong) > 0 {
			return nil, wrong[slices.Min(slices.Collect(maps.Keys(wrong)))]
		}
	}
	return components, nil
}
