package gate

import (
	"time"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/gate/vex"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// Config is all that a gate knows of whoever uses it.
type Config struct {
	// Project is the name under which images are claimed in a registry. It is empty if there is no project.
	Project string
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
		Project:  string(p.Spec.Name),
		Settings: p.Spec.Gate,
		Folder:   p.Folder,
		Cache:    p.Cache,
		Hosts:    p.Hosts(),
		Signers:  p.Signers,
		VEX:      p.VEX,
		Images:   p,
	}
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
	Progress progress.Reporter
	Now      func() time.Time
}
