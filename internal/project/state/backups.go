package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// The names of the shared secrets that only backups need begin with these.
const (
	BackupPrefix   = resource.OwnModule + "/backup-"
	PasswordPrefix = BackupPrefix + "password."
)

// HasBackups reports whether a node may have a job that makes one.
func (s State) HasBackups(node spec.Name) bool {
	return slices.ContainsFunc(s.Nodes[node].Possible(), func(entry NodeRelease) bool { return len(s.Setups[entry.Setup].OwnImages) > 0 })
}

// HasRepository reports whether a node has ever had a repository's password. That outlives it.
func (s State) HasRepository(node spec.Name) bool {
	return s.Shared[PasswordPrefix+string(node)].ID != ""
}

// KeptForBackups returns the name under which an own secret, MODULE/NAME, outlives a node that has a repository.
func KeptForBackups(node spec.Name, key string) string {
	return fmt.Sprintf("%sof.%s.%s", BackupPrefix, node, strings.ReplaceAll(key, "/", "."))
}
