//go:build e2e

package gate

import "github.com/outfit/outfit/internal/testutil/registrytest"

var dockerRegistry = backEnd{"docker-registry", registrytest.Docker, false}

var backEnds = []backEnd{dockerRegistry}
