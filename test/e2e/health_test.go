//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func servesPage(h *host) bool {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	request := imagetest.Must(http.NewRequestWithContext(context.Background(), http.MethodGet, "http://"+h.address+":8080/", nil))
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// keepAsking is a client that tries each host in turn, as a load balancer would. The function
// that it returns stops it, and counts its requests and those that no host answered.
func keepAsking(hosts ...*host) func() (requests, lost int) {
	stop := make(chan struct{})
	var asking sync.WaitGroup
	var requests, lost int
	asking.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(50 * time.Millisecond):
			}
			requests++
			if !slices.ContainsFunc(hosts, servesPage) {
				lost++
			}
		}
	})
	return func() (int, int) {
		close(stop)
		asking.Wait()
		return requests, lost
	}
}

func TestTwoCopiesAnswerThroughoutAnUpdateABadReleaseAndARollback(t *testing.T) {
	t.Parallel()
	docker, podman := boot(t, "docker"), boot(t, "podman")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.nodes(fmt.Sprintf("a: {ssh: %s, modules: [web]}", docker.name), fmt.Sprintf("b: {ssh: %s, modules: [web]}", podman.name))
	release := func(script string) {
		p.module("web", boxImages+fmt.Sprintf(`install:
  - {id: main, type: container, image: box, command: %q, ports: ["8080:80"], stop_timeout: 0, ready: {http: "http://127.0.0.1:8080/"}}`, script))
	}
	serving := func(page string) string { return "echo " + page + " > /tmp/index.html; sleep 1; exec httpd -f -h /tmp" }
	release(serving("one"))
	p.apply().Exits(0).Lacks("order:")

	stopAsking := keepAsking(docker, podman)
	release(serving("two"))
	p.apply().Exits(0).Says("order:\n  web: a, then b\n")
	release("echo no licence key; exit 7")
	p.apply().Exits(1).Says("| no licence key", "a: reverted", "b: not started")
	t.Log("a stopped copy goes first, or else the other's restart would leave none")
	podman.run("$engine stop outfit_web_main")
	p.outfit("rollback", "--yes").Exits(0).Says("web: b, then a")
	if requests, lost := stopAsking(); requests == 0 || lost > 0 {
		t.Errorf("%d of %d requests found no copy", lost, requests)
	}
	docker.expect("curl -s http://127.0.0.1:8080/", "one")
	podman.expect("curl -s http://127.0.0.1:8080/", "one")
}

// flapping stays up until the node has /srv/flags/ill, and then exits every three seconds.
const flapping = "if [ -e /flags/ill ]; then sleep 3; echo out of memory; exit 1; fi; until [ -e /flags/ill ]; do sleep 0.2; done"

func TestAContainerThatExitsEveryThreeSecondsIsNeverOK(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newWatchedProject(t)
		p.box(v1.ImageConfig{})
		p.only(h, "app, fix")
		h.run("mkdir -p /srv/flags")
		app := func(script string) {
			p.module("app", boxImages+fmt.Sprintf(`install:
  - {id: main, type: container, image: box, command: %q, volumes: ["/srv/flags:/flags"], stop_timeout: 0, ready: {command: "true"}}
readiness_probe: {command: "true", container: main}`, script))
		}
		fix := func(content string) {
			p.module("fix", "install: [{id: conf, type: file, path: /srv/fix, content: "+content+"}]")
		}
		app(flapping)
		fix("one")
		p.apply().Exits(0).Says("watching app.main")

		app("sleep 3; echo out of memory; exit 1")
		p.apply().Exits(1).Says("container app.main: it didn't", "| out of memory", "Release 2 is reverted")
		app(flapping)
		p.apply().Exits(0).Says("Nothing to do").Lacks("watching")

		h.run("touch /srv/flags/ill")
		h.await("test $($engine inspect -f '{{.RestartCount}}' outfit_app_main) -gt 0")
		for range 10 {
			p.outfit("status", "--check").Exits(4).Says("one: unhealthy", "container app.main: it ")
		}

		t.Log("its failed repair takes no fix to another module back")
		fix("two")
		p.apply().Exits(1).Says("Release 3 is applied", "still failing: app.main", "| out of memory").Lacks("reverting")
		h.expect("cat /srv/fix", "two")
	})
}

func TestAServiceThatExitsEveryThreeSecondsIsNeverOK(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	p := newWatchedProject(t)
	p.only(h, "app")
	p.module("app", `install:
  - {id: script, type: file, path: /srv/app.sh, content: "`+flapping+`"}
  - {id: main, type: service, name: app, restart_on: [script], unit: "[Service]\nExecStart=/bin/sh /srv/app.sh\nRestart=always\n"}`)
	h.run("mkdir /flags; touch /flags/ill")
	p.apply().Exits(1).Says("service app.main: it didn't", "| out of memory", "Release 1 is reverted")

	h.run("rm /flags/ill")
	p.apply().Exits(0)
	p.outfit("status", "--check").Exits(0)
	h.run("touch /flags/ill")
	h.await("test $(systemctl show --value -p NRestarts app) -gt 0")
	for range 10 {
		p.outfit("status", "--check").Exits(4).Says("one: unhealthy")
	}

	t.Log("a restart that someone asks for clears the count")
	h.run("rm /flags/ill; systemctl reset-failed app; systemctl restart app")
	p.outfit("status", "--check").Exits(0)
}

func TestTheImagesOwnHealthCheckIsUsedOnBothEngines(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		layout := imagetest.Layout(filepath.Join(p.folder, "box"))
		image := layout.Image(runtime.GOARCH, v1.ImageConfig{Env: []string{"PATH=/bin"}}, busybox())
		// The engine's own first try would come only after this hour, and the module's timeout.
		layout.Tag("1", layout.WithHealthcheck(image, `{"Test": ["CMD-SHELL", "grep -q yes /tmp/well"], "Interval": 3600000000000}`))
		p.only(h, "app")
		app := func(timeout int, keys string) {
			p.module("app", boxImages+fmt.Sprintf("timeout: %d\ninstall: [{id: main, type: container, image: box, stop_timeout: 0, %s}]", timeout, keys))
		}
		app(60, `command: "sleep 2; echo yes > /tmp/well; sleep 999"`)
		p.apply().Exits(0)
		h.run("$engine exec outfit_app_main grep -q yes /tmp/well")
		p.outfit("status", "--check").Exits(0)
		h.run("$engine exec outfit_app_main sh -c 'echo no > /tmp/well'")
		p.outfit("status", "--check").Exits(4).Says("its image's health check")

		app(60, `command: "sleep 2; echo yes > /tmp/well; sleep 999", healthcheck: false`)
		p.apply().Exits(0).Says("recorded container app.main")
		p.outfit("status", "--check").Exits(0)

		app(6, "command: sleep 999")
		p.apply().Exits(1).Says("it didn't become ready", "is reverted")
	})
}
