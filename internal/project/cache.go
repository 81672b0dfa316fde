package project

import (
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/lock"

	"github.com/outfit/outfit/internal/archive"
	"github.com/outfit/outfit/internal/durable"
)

// MakeCache makes a project's cache, which git ignores whatever the project's own rules.
func MakeCache(cache string) error {
	ignore := filepath.Join(cache, ".gitignore")
	if _, err := os.Stat(ignore); err == nil {
		return nil
	}
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return err
	}
	return durable.WriteFile(ignore, []byte("*\n"), 0o644)
}

// ModuleStore holds the modules that came from servers.
func (p *Project) ModuleStore() archive.Store {
	return archive.Store(filepath.Join(p.Cache, "modules", "content"))
}

// PruneModules removes the fetched modules that the project doesn't need and its lock doesn't name.
func (p *Project) PruneModules() (freed int64, err error) {
	written, err := p.ReadLock()
	if err != nil {
		return 0, err
	}
	var keep []digest.Digest
	for _, l := range []lock.Lock{written, p.Locked} {
		for _, pin := range l.Modules {
			keep = append(keep, pin.Digest)
		}
	}
	return p.ModuleStore().Retain(keep)
}

// ModuleListings holds what servers have said of their modules.
func (p *Project) ModuleListings() string { return filepath.Join(p.Cache, "modules", "listings-v1") }

// Imported is where a bundle leaves a local repository's modules, as <name>/<version>/. It
// stands in for the repository's own folder where that doesn't exist.
func (p *Project) Imported(repository string) string {
	return filepath.Join(p.Cache, "modules", "imported", repository)
}
