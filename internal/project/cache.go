package project

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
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
	return atomicfile.WriteFile(ignore, []byte("*\n"), 0o644)
}

// ModuleStore holds the modules that came from servers.
func (p *Project) ModuleStore() pack.Store {
	return pack.Store(filepath.Join(p.Cache, "modules", "content"))
}

// LargeFiles holds the modules' files that kept releases know only by their digests.
func (p *Project) LargeFiles() blob.Folder { return blob.Folder(filepath.Join(p.Cache, "files")) }

// PruneModules removes the fetched modules that the project doesn't need and its lock doesn't name.
func (p *Project) PruneModules() (freed int64, err error) {
	written, err := p.ReadLock()
	if err != nil {
		return 0, err
	}
	var keep []digest.Digest
	for _, l := range []lockfile.Lock{written, p.Locked} {
		for _, pin := range l.Modules {
			keep = append(keep, pin.Digest)
		}
	}
	return p.ModuleStore().Retain(keep)
}

// ModuleListings returns the folder that caches the repositories' lists of modules and versions.
func (p *Project) ModuleListings() string { return filepath.Join(p.Cache, "modules", "listings-v1") }

// ImportedFolder is where a bundle leaves the modules of local repositories, from the project's folder.
const ImportedFolder = spec.CacheFolder + "/modules/imported"

// Imported returns the folder that is read in place of a local repository's, if that doesn't exist.
func (p *Project) Imported(repository string) string {
	return filepath.Join(p.Folder, ImportedFolder, repository)
}

// SweepCache removes the temporary folders of killed runs, and the copies of builds' contexts. The caller keeps all other commands out.
func SweepCache(cache string) error {
	entries, err := os.ReadDir(cache)
	for _, entry := range entries {
		if entry.IsDir() && (strings.HasPrefix(entry.Name(), atomicfile.TempPrefix) || entry.Name() == BuildsFolder) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(cache, entry.Name())))
		}
	}
	return err
}
