//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const bundledModule = `name: web
version: %[1]s
resources: {cpu: 100m, memory: 16Mi, disk: 1Mi, network: true, privileged: true}
images: {box: "%[2]s/box:%[1]s"}
install: [{id: server, type: container, image: box, command: [httpd, -f, -h, /www], ports: ["8080:80"], stop_timeout: 0}]
phases: [{name: post-install, container: server, command: "echo checked > /www/phase"}]
readiness_probe: {http: "http://127.0.0.1:8080/phase"}
health_checks: [{container: server, command: "test -e /www/phase", retries: 0, failure_threshold: 1}, {tcp: "127.0.0.1:8080"}]
`

func TestABundleIsAppliedWhereNoUpstreamCanBeReached(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		registry, stop := registrytest.StartDocker(t, "127.0.0.1")
		home, site := newProject(t), &project{t, t.TempDir(), builtOutfit}
		home.write("outfit.yaml", fmt.Sprintf(`{outfit: 1, name: lab, ssh_config: %s, gate: {advisories: [advisories]}, nodes: {one: {ssh: %s, modules: [web]}},
			repositories: [{name: core, source: {type: oci, oci: {registry: %q, namespace: modules}}}]}`, sshConfig, h.name, registry))
		release := func(version string, flags ...string) string {
			home.box(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("www/index.html="+version)))
			clitest.Execute(t, "skopeo", "copy", "--dest-tls-verify=false", "oci:"+home.folder+"/box:1", "docker://"+registry+"/box:"+version).Exits(0)
			home.write("web/module.yaml", fmt.Sprintf(bundledModule, version, registry))
			home.outfit("module", "publish", filepath.Join(home.folder, "web"), "--to", "core").Exits(0)
			home.outfit("lock", "--update").Exits(0)
			file := filepath.Join(t.TempDir(), version)
			home.outfit(append([]string{"bundle", "export", file}, flags...)...).Exits(0)
			return file
		}
		first := release("1.0.0")
		second := release("1.1.0", "--since", first)
		stop()
		imagetest.Check(os.RemoveAll(home.folder))

		for _, next := range [][2]string{{first, "1.0.0"}, {second, "1.1.0"}} {
			site.outfit("bundle", "import", next[0]).Exits(0).Says("accepted")
			site.apply().Exits(0)
			h.expect("curl -s http://127.0.0.1:8080/", next[1])
			site.settled()
		}
		h.run("$engine exec outfit_web_server busybox rm /www/phase")
		site.outfit("status", "--check").Exits(4).Says("web.probe:health-1", "web.probe:readiness")
	})
}
