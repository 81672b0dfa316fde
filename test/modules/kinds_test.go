//go:build !e2e

package modules

import "github.com/outfit/outfit/internal/testutil/registrytest"

var (
	ociKind, gitKind = registryKind("olareg", registrytest.Olareg), plainGit
	kinds            = []kind{ociKind, gitKind, web}
)
