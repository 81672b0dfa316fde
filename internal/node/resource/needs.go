package resource

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
)

var (
	systems       = []string{"linux", "darwin", "windows", "freebsd", "openbsd", "netbsd"}
	architectures = []string{"386", "amd64", "arm", "arm64", "loong64", "mips64le", "ppc64le", "riscv64", "s390x"}
	// unameMachines are the kernel's names, where Go's differ.
	unameMachines = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}
)

// Needs are what a module asks of a machine. What is empty asks nothing.
type Needs struct {
	Resources     Share                `json:"resources,omitzero"`
	Systems       []System             `json:"os_support,omitempty"`
	Architectures []Architecture       `json:"arch_support,omitempty"`
	Platforms     []Platform           `json:"platforms,omitempty"`
	Kubernetes    []version.Constraint `json:"k8s_versions,omitempty"`
}

// Share is a module's part of a machine.
type Share struct {
	CPU    NanoCPUs `json:"cpu,omitempty"`
	Memory Bytes    `json:"memory,omitempty"`
	Disk   Bytes    `json:"disk,omitempty"`
	// Network asks for a default route, and Privileged for root.
	Network    bool `json:"network,omitempty"`
	Privileged bool `json:"privileged,omitempty"`
}

// System is an operating system as Go names it.
type System string

// UnmarshalText validates the name.
func (s *System) UnmarshalText(written []byte) error {
	name := strings.ToLower(string(written))
	*s = System(name)
	if !slices.Contains(systems, name) {
		return fmt.Errorf("unknown operating system %q%s", written, text.Suggest(name, systems))
	}
	return nil
}

// Architecture is a processor's as Go names it.
type Architecture string

// UnmarshalText validates the name.
func (a *Architecture) UnmarshalText(written []byte) error {
	name := strings.ToLower(string(written))
	*a = Architecture(cmp.Or(unameMachines[name], name))
	if !slices.Contains(architectures, string(*a)) {
		return fmt.Errorf("unknown architecture %q%s", written, text.Suggest(name, architectures))
	}
	return nil
}

// Platform is SYSTEM/ARCHITECTURE. Unlike an image's, it needn't be Linux.
type Platform struct {
	System       System
	Architecture Architecture
}

func (p Platform) String() string { return fmt.Sprintf("%s/%s", p.System, p.Architecture) }

// MarshalText writes the platform.
func (p Platform) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the platform.
func (p *Platform) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), "/")
	if len(parts) != 2 {
		return fmt.Errorf("%q is not a platform such as linux/amd64", text)
	}
	return cmp.Or(p.System.UnmarshalText([]byte(parts[0])), p.Architecture.UnmarshalText([]byte(parts[1])))
}
