package module

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// refuseFallThrough finds a module that comes from a lower repository only because a higher one's can't be seen.
// A module of the same name may be anyone's, and would run as root.
func (c *choice) refuseFallThrough() error {
	v := c.solverSource
	for _, name := range slices.Sorted(maps.Keys(c.parsed)) {
		from := c.parsed[name].repository
		for _, higher := range v.repositories[:slices.Index(v.repositories, from)] {
			// A git server may say "not found" of a module that the token no longer opens.
			if higher.Source.Type == spec.Gitea && v.current.Modules[string(name)].Repository == string(higher.Name) {
				err := fmt.Errorf("module %s is locked from repository %s, which no longer shows it, and %s has one of that name", name, higher.Name, from.Name)
				return fault.WithHint(err, fmt.Sprintf("check the token and the organization of %s; if the module has moved, delete its entry from %s",
					higher.Name, project.LockFile))
			}
			misnamed := filepath.Join(string(name), "module.yml")
			if _, err := os.Lstat(filepath.Join(string(higher.folder), misnamed)); higher.folder != "" && err == nil {
				return fault.Invalid.Errorf("%s would be passed over for the %s in repository %s; rename it to %s",
					filepath.Join(higher.shown, misnamed), name, from.Name, pack.Manifest)
			}
		}
	}
	return nil
}
