//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

func TestARegistryOffLoopbackIsPlainOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	registry, _ := registrytest.StartDocker(t, controllerAddress)
	p := newProject(t)
	p.box(v1.ImageConfig{})
	clitest.Execute(t, "skopeo", "copy", "--dest-tls-verify=false", "oci:"+p.folder+"/box:1", "docker://"+registry+"/box:1").Exits(0)
	project := fmt.Sprintf("outfit: 1\nname: lab\ngate: {advisories: [advisories]}\nimages: {box: '%s/box:1'}\n", registry)
	p.write("outfit.yaml", project)
	setting := fmt.Sprintf("registries: {%q: {plain_http: true}}", registry)
	p.outfit("lock").Exits(1).Says(setting)
	p.write("outfit.yaml", project+setting)
	p.outfit("mirror").Exits(0).Says("accepted")
}
