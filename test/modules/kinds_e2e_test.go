//go:build e2e

package modules

import "github.com/outfit/outfit/internal/testutil/registrytest"

var (
	ociKind, gitKind = registryKind("docker-registry", registrytest.Docker), gitea
	kinds            = []kind{ociKind, gitKind}
)
