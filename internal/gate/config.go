package gate

import (
	"os"
	"time"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/gate/vex"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// Config is all that a gate knows of whoever uses it.
type Config struct {
	// Claimant claims the images in a registry. It is zero if there is no project.
	Claimant store.Claimant
	// Settings are the gate block of outfit.yaml. Relative paths in them start in Folder.
	Settings spec.Gate
	Folder   string
	// Cache is the folder of the embedded store, and of all else that can be fetched again.
	Cache   string
	Hosts   map[string]registry.Settings
	Signers []project.Signer
	VEX     []vex.Document
	// Images is nil for a gate that is only asked about references.
	Images Images
}

// Images is the images that a project declares, and their lock as it is written.
type Images interface {
	build.Catalog
	ReadLock() (lockfile.Lock, error)
}

// DefaultConfig returns that of a gate with no project.
func DefaultConfig(folder, cache string) Config {
	return Config{Settings: spec.DefaultGate(), Folder: folder, Cache: cache}
}

// ConfigOf returns that of a project's gate.
func ConfigOf(p *project.Project) Config {
	return Config{
		Claimant: store.NewClaimant(string(p.Spec.Name), machinesOf(p)),
		Settings: p.Spec.Gate,
		Folder:   p.Folder,
		Cache:    p.Cache,
		Hosts:    p.Hosts(),
		Signers:  p.Signers,
		VEX:      p.VEX,
		Images:   p,
	}
}

// machinesOf says where each of a project's nodes is.
func machinesOf(p *project.Project) []string {
	here, _ := os.Hostname() // without one, local nodes are told apart by their roots alone
	var machines []string
	for _, node := range p.Spec.Nodes {
		switch {
		case !node.Local:
			machines = append(machines, string(node.SSH))
		case node.Root != "":
			machines = append(machines, here+":"+project.Resolve(p.Folder, string(node.Root)))
		default:
			machines = append(machines, here+":/")
		}
	}
	return machines
}

// advisorySources returns gate.advisories as URLs and absolute paths.
func (c Config) advisorySources() []string {
	var sources []string
	for _, source := range c.Settings.Advisories {
		if source.IsURL() {
			sources = append(sources, string(source))
		} else {
			sources = append(sources, project.Resolve(c.Folder, string(source)))
		}
	}
	return sources
}

func (c Config) signersOf(image mirror.Pinned) []mirror.Signer {
	var signers []mirror.Signer
	for _, s := range c.Signers {
		if policy.Matches(s.Image, image.Names()...) {
			signers = append(signers, mirror.Signer{Name: string(s.Key), Keys: s.Keys})
		}
	}
	return signers
}

// Options come from the command line.
type Options struct {
	// Offline forbids contacting upstreams and advisory feeds, though not the gate's own registry.
	Offline bool
	// Locked forbids changing the lock.
	Locked bool
	// Recheck asks upstream for attachments again, and the store for every blob.
	Recheck bool
	// Alone means that the caller has called Exclude.
	Alone bool
	// CopyOnly is for a gate that judges nothing, and so need index no layer.
	CopyOnly bool
	// Brief keeps in each result only the findings that its verdict turns on. The others can be most of a long run's memory.
	Brief    bool
	Progress progress.Reporter
	Now      func() time.Time
}
