//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const storyModule = `images: {box: "%s/web:1"}
settings: {edition: 0}
install:
  - {id: edition, type: file, path: /etc/edition, content: "${setting:edition}"}
  - {id: server, type: container, image: box, command: "echo serving $(cat /www/index.html); exec httpd -f -h /www", ports: ["8080:80"], stop_timeout: 0}
health_checks: [{http: "http://127.0.0.1:8080/", retries: 1, failure_threshold: 1}]`

// story is two hosts that run an image from a real registry.
type story struct {
	*project
	hosts    []*host
	upstream string
	stop     func()
}

func newStory(t *testing.T) *story {
	s := &story{project: newProject(t), hosts: []*host{boot(t, "docker"), boot(t, "podman")}}
	s.upstream, s.stop = registrytest.StartDocker(t, "127.0.0.1")
	s.nodes("one: {ssh: "+s.hosts[0].name+", modules: [web]}", "two: {ssh: "+s.hosts[1].name+", modules: [web]}", "idle: {local: true, root: idle}")
	s.module("web", fmt.Sprintf(storyModule, s.upstream))
	return s
}

// publish moves the upstream tag to an image with that version of libflaw. It serves files.
func (s *story) publish(version string, files ...string) digest.Digest {
	layout := imagetest.Layout(s.t.TempDir())
	top := imagetest.Gzip(imagetest.Tar(append(imagetest.Debian("busybox-static 1:1.35.0-4", "libflaw "+version), files...)...))
	image := layout.Image(runtime.GOARCH, v1.ImageConfig{Env: []string{"PATH=/bin"}}, busybox(), top)
	layout.Tag("1", image)
	clitest.Execute(s.t, "skopeo", "copy", "--preserve-digests", "--dest-tls-verify=false", "oci:"+string(layout)+":1", "docker://"+s.upstream+"/web:1").Exits(0)
	return image.Digest
}

func (s *story) serves(page string) {
	s.t.Helper()
	for _, h := range s.hosts {
		h.expect("curl -s 127.0.0.1:8080", page)
	}
}

func TestAnAdvisoryIsTracedFixedAndPruned(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	flawed := s.publish("1.0", "www/index.html=flawed")
	s.apply().Exits(0)
	s.settled()

	t.Log("an advisory arrives, and `why` names the machines")
	s.write("advisories/new.json", string(imagetest.Advisory("CVE-2031-0001", "Debian:12", "libflaw", "1.1", "critical")))
	s.outfit("status", "--check").Exits(4).Says("CVE-2031-0001")
	s.outfit("why", "CVE-2031-0001").Exits(0).Says("libflaw", "runs in web, as of release 1, on one, two").Lacks("idle")

	t.Log("the first fix is broken, and reverts by itself")
	broken := s.publish("1.1", "www/misplaced.html=fixed")
	s.outfit("lock", "--update").Exits(0)
	s.apply().Exits(1).Says("404", "Release 2 is reverted")
	s.serves("flawed")
	for _, h := range s.hosts {
		h.expect("find /var/lib/outfit -name "+broken.Encoded()+" -o -name fallback.json; $engine images -q | wc -l", "1")
	}
	s.outfit("why", "CVE-2031-0001").Exits(0).Says("runs in web, as of release 1, on one, two")

	t.Log("the second rolls out, and only its own layer, configuration and manifest travel")
	s.publish("1.1", "www/index.html=fixed")
	s.outfit("lock", "--update").Exits(0)
	s.apply().Exits(0).Says("one: sending 3 of 4 blobs", "two: sending 3 of 4 blobs")
	s.serves("fixed")
	s.settled()
	s.outfit("why", "CVE-2031-0001").Exits(0).Says("is kept for a rollback of web to release 1").Lacks("runs in")

	t.Log("the old digest goes once no kept release needs it")
	stored := filepath.Join(s.folder, ".outfit", "store", "blobs", "sha256", flawed.Encoded())
	for edition := range 4 {
		s.outfit("prune", "--yes").Exits(0).Lacks(flawed.Encoded()[:12])
		imagetest.Must(os.Stat(stored))
		s.edit("modules/web/module.yaml", fmt.Sprint("edition: ", edition), fmt.Sprint("edition: ", edition+1))
		s.apply().Exits(0)
	}
	s.outfit("prune", "--yes").Exits(0).Says(flawed.Encoded()[:12])
	if _, err := os.Stat(stored); err == nil {
		t.Error("the store still has the flawed image")
	}
	for _, h := range s.hosts {
		h.expect("find /var/lib/outfit -name "+flawed.Encoded()+"; $engine images -q | wc -l", "1")
	}
	s.outfit("why", "CVE-2031-0001").Exits(0).Says("is in none of")
}

func TestARollbackNeedsNeitherUpstreamNorStore(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	s.publish("1.0", "www/index.html=old")
	s.apply().Exits(0)
	s.publish("1.1", "www/index.html=new")
	s.outfit("lock", "--update").Exits(0)
	s.apply().Exits(0)
	s.serves("new")

	s.stop()
	imagetest.Check(os.RemoveAll(filepath.Join(s.folder, ".outfit")))
	s.outfit("rollback", "--yes").Exits(0).Says("back at release 1").Lacks("sending")
	s.serves("old")
	s.outfit("history").Exits(0).Says("rollback to 1")

	t.Log("logs come from either engine, and status names what runs beside Outfit's own")
	for i, node := range []string{"one", "two"} {
		if got := s.outfit("logs", node, "web").Exits(0).Stdout; strings.TrimSpace(got) != "web.server | serving old" {
			t.Errorf("the logs of %s are %q", node, got)
		}
		s.hosts[i].run("$engine run -d --name stray --network none $($engine images -q | head -1) sleep 999")
		s.outfit("status", node).Says("unmanaged container stray").Lacks("container outfit_")
	}
}
