//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const webModule = boxImages + `
settings: {page: first}
install:
  - {id: page, type: file, path: /srv/web/index.html, content: "${setting:page}"}
  - id: server
    type: container
    image: box
    entrypoint: [httpd, -f]
    command: [-p, "8000", -h, /www]
    user: "1234:5678"
    workdir: /www
    env: {GREETING: "it's $HOME", ANSWER: no}
    labels: {team: web}
    ports: ["8080:8000", "127.0.0.1:5353:53/udp"]
    volumes: ["/srv/web/index.html:/www/index.html:ro", "data:/data"]
    tmpfs: ["/scratch:size=1m,mode=1777"]
    devices: ["/dev/zero:/dev/nought:r"]
    hosts: {db.example: 192.0.2.7}
    cap_drop: [ALL]
    read_only: true
    init: true
    shm_size: 3Mi
    stop_timeout: 2
    ready: {http: "http://127.0.0.1:8080/"}
  - id: fetch
    type: run
    image: box
    command: wget -qO /out/fetched http://server:8000/
    volumes: ["/srv/web:/out"]
    restart_on: [page]
  - {id: alone, type: container, image: box, command: sleep 999, network: none, cap_add: [net_admin], stop_timeout: 0}
  - {id: open, type: container, image: box, command: [httpd, -f, -p, "8090"], network: host, stop_timeout: 0, ready: {tcp: "127.0.0.1:8090"}}
`

func TestEveryContainerKeyTakesEffect(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{}, imagetest.Zstd(imagetest.Tar("www/", "packed=with zstd")), imagetest.Plain(imagetest.Tar("plain=as it is")))
		p.module("web", webModule)
		p.only(h, "web")
		p.apply().Exits(0).Says("! mounts /srv/web/index.html", "! uses the machine's network", "! gains the capability NET_ADMIN")
		p.settled()

		inServer := func(script string) string { return "$engine exec outfit_web_server sh -c '" + script + "'" }
		for script, want := range map[string]string{
			"curl -s http://" + h.address + ":8080/":                           "first",
			"cat /srv/web/fetched":                                             "first",
			"$engine port outfit_web_server 53/udp":                            "127.0.0.1:5353",
			"$engine ps -aq --filter label=team=web | wc -l":                   "1",
			"$engine ps -aq | wc -l":                                           "3",
			inServer(`echo $(id -u):$(id -g) $PWD "$GREETING" $ANSWER`):        "1234:5678 /www it's $HOME no",
			inServer(`cat /packed; echo; cat /plain`):                          "with zstd\nas it is",
			inServer(`grep -c "192.0.2.7.*db.example" /etc/hosts`):             "1",
			inServer(`grep CapBnd /proc/self/status`):                          "CapBnd:\t0000000000000000",
			inServer(`grep -c "^[^ ]* / [^ ]* ro," /proc/mounts`):              "1",
			inServer(`grep -c " /dev/shm .*size=3072k" /proc/mounts`):          "1",
			inServer(`touch /scratch/x && test -c /dev/nought && echo usable`): "usable",
			inServer(`grep -c -v httpd /proc/1/comm`):                          "1",
			"$engine exec outfit_web_alone grep -c : /proc/net/dev":            "1",
			"$engine inspect -f '{{.Config.StopTimeout}}' outfit_web_server":   "2",
		} {
			h.expect(script, want)
		}
		h.run("caps=$($engine exec outfit_web_alone grep CapEff /proc/self/status | cut -f2); test $((0x$caps >> 12 & 1)) = 1")

		t.Log("a changed file that is mounted by itself restarts its container, and only that")
		untouched := h.run("$engine inspect -f '{{.State.StartedAt}}' outfit_web_alone")
		p.edit("modules/web/module.yaml", "page: first", "page: second")
		p.apply().Exits(0).Says("restarted container web.server")
		h.expect("curl -s http://127.0.0.1:8080/; cat /srv/web/fetched", "secondsecond")
		h.expect("$engine inspect -f '{{.State.StartedAt}}' outfit_web_alone", untouched)

		t.Log("drift shows, and is repaired")
		h.run("$engine stop outfit_web_server; $engine rm -f outfit_web_open")
		p.outfit("status", "--check").Exits(4).Says("web.server: it is stopped", "web.open: it is missing")
		p.outfit("plan", "--check").Exits(4)
		p.apply().Exits(0)
		p.settled()

		t.Log("when the module goes, all that it made goes but its volume and what it doesn't own")
		p.only(h, "")
		p.apply().Exits(0).Lacks("warning")
		h.expect("$engine ps -aq; $engine images -q; $engine network ls | grep outfit || true", "")
		h.expect("$engine volume ls -q; ls /srv/web; find /etc/systemd -name 'outfit*'", "outfit_web_data\nfetched")

		t.Log("its blobs stay for as long as a kept release needs them")
		p.only(h, "note")
		for release := range 4 {
			h.run("find /var/lib/outfit/blobs -type f | grep -q .")
			p.module("note", fmt.Sprintf("install: [{id: note, type: file, path: /srv/note, content: '%d'}]", release))
			p.apply().Exits(0)
		}
		h.expect("find /var/lib/outfit/blobs -type f", "")
	})
}

func TestDataInAVolumeThatOnlyTheImageDeclaresSurvivesAnUpdate(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		// With no socket, the agent has to serve Podman's API itself.
		h.run("systemctl disable --now podman.socket podman.service || true")
		p := newProject(t)
		p.box(v1.ImageConfig{Volumes: map[string]struct{}{"/state": {}}})
		p.module("app", boxImages+"install: [{id: main, type: container, image: box, command: sleep 100, stop_timeout: 0}]")
		p.only(h, "app")
		p.apply().Exits(0)
		h.run("$engine exec outfit_app_main sh -c 'echo precious > /state/file'")
		p.edit("modules/app/module.yaml", "sleep 100", "sleep 200")
		p.apply().Exits(0).Says("updated container app.main")
		h.expect("$engine exec outfit_app_main cat /state/file", "precious")
		h.await("! pgrep -f '[s]ystem service' && ! ls /tmp | grep outfit")
	})
}

func TestAContainerThatCannotRunSaysWhy(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.only(h, "app")
		install := func(resources string) { p.module("app", boxImages+"retry_count: 0\ntimeout: 8\ninstall:\n"+resources) }

		install("- {id: main, type: container, image: box, command: echo no licence key; exit 7}")
		p.outfit("apply", "--yes", "--on-failure", "stop").Exits(1).Says("app.main: it didn't become ready", "| no licence key", "stopped after change 2 of 2 failed")
		p.outfit("status", "--check").Exits(4).Says("an apply left it unfinished")

		const sleeper = "- {id: main, type: container, image: box, command: sleep 100, stop_timeout: 0%s}\n"
		install(fmt.Sprintf(sleeper, ""))
		p.apply().Exits(0)

		t.Log("a missing mount is found before the running container is stopped")
		const started = "$engine inspect -f '{{.State.StartedAt}}' outfit_app_main; test ! -e /no"
		before, mistyped := h.run(started), fmt.Sprintf(sleeper, `, volumes: ["/no/such:/x"]`)
		install(mistyped)
		p.outfit("plan").Exits(1).Says("its mount /no/such is missing")
		install("- {id: might-make-it, type: run, command: 'true'}\n" + mistyped)
		p.apply().Exits(1).Says("its mount /no/such is missing")
		install(fmt.Sprintf(sleeper, ""))
		p.apply().Exits(0)
		h.expect(started, before)

		t.Log("a published port with nothing behind it is not ready")
		install(fmt.Sprintf(sleeper, `, ports: ["8080:80"], ready: {tcp: "127.0.0.1:8080"}`))
		p.apply().Exits(1).Says("it didn't become ready")

		t.Log("a run's exit status and output are shown, and one that hangs is killed")
		install(fmt.Sprintf(sleeper, "") + "- {id: job, type: run, image: box, command: echo bad input; exit 5}")
		p.apply().Exits(1).Says("run app.job: exit status 5", "| bad input")
		install(fmt.Sprintf(sleeper, "") + "- {id: job, type: run, container: main, command: [sleep, \"987\"]}")
		p.apply().Exits(1).Says("the module's timeout of 8s has passed")
		h.await("! pgrep -f 'sleep 98[7]'")

		t.Log("someone else's container is never replaced")
		h.run("$engine create --name outfit_app_theirs $($engine images -q | head -1) true")
		install("- {id: theirs, type: container, image: box}")
		p.apply().Exits(1).Says("a container that Outfit didn't make")
		h.expect("$engine ps -aq | wc -l", "2")
	})
}

func TestAnArchiveFromTheEnginesOwnSaveIsPinnedAndRuns(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		// A layer that repeats is saved as a link.
		repeated := imagetest.Gzip(imagetest.Tar("note=saved"))
		p.box(v1.ImageConfig{}, repeated, imagetest.Gzip(imagetest.Tar("note=hidden")), repeated)
		p.module("app", boxImages+"install: [{id: show, type: run, image: box, command: cat /note > /out/note, volumes: [\"/srv:/out\"]}]")
		p.only(h, "app")
		p.apply().Exits(0)
		p.write("saved.tar", h.try("$engine save $($engine images --format '{{.Repository}}:{{.Tag}}')").Exits(0).Stdout)
		p.write("saved.tar.gz", h.try("$engine save $($engine images -q) | gzip").Exits(0).Stdout)
		imagetest.Check(os.RemoveAll(filepath.Join(p.folder, "box")))
		p.edit("modules/app/module.yaml", `"oci:../../box:1"`, `"archive:../../saved.tar", packed: "archive:../../saved.tar.gz"`)
		h.run("rm /srv/note")
		p.apply().Exits(0).Says("ran app.show")
		h.expect("cat /srv/note", "saved")
		if images := clitest.Decode[mirrored](p.outfit("mirror", "--json").Exits(0)).Images; images[0].Digest != images[1].Digest || images[0].Packages != 1 {
			t.Errorf("one image, saved twice, gave %+v", images)
		}
	})
}

func TestAComposedImageRunsOnBothEngines(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.module("app", `
images:
  tool:
    base: scratch
    platforms: [linux/`+runtime.GOARCH+`]
    copy: [{file: `+busyboxPath+`, dest: /bin/}]
    links: {/bin/sh: busybox}
    config: {entrypoint: [/bin/sh, -c], cmd: ["echo $WHO as $(busybox id -u); exec busybox sleep 100"], env: {WHO: composed, PATH: /bin}, user: "65532"}
install: [{id: main, type: container, image: tool, stop_timeout: 0}]`)
		p.only(h, "app")
		p.apply().Exits(3).Says("unassessed: no package was recognised")
		p.edit("outfit.yaml", "gate: {", "gate: {waivers: [{image: app/tool, id: unassessed, until: 2999-01-01, reason: static C}], ")
		p.apply().Exits(0)
		h.expect("$engine logs outfit_app_main", "composed as 65532")
	})
}

// A test host may be unable to grant these. The engine must then have been given the value,
// or have refused it aloud.
func TestPrivilegesAndLimitsAreNeverDroppedInSilence(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		p := newProject(t)
		p.box(v1.ImageConfig{})
		p.only(h, "app")
		for _, c := range []struct{ key, field, want string }{
			{"privileged: true", "Privileged", "true"}, {"memory: 64Mi", "Memory", "67108864"}, {"cpus: 500m", "NanoCpus", "500000000"},
		} {
			p.module("app", boxImages+"install: [{id: main, type: container, image: box, command: sleep 999, stop_timeout: 0, "+c.key+"}]")
			applied := p.outfit("apply", "--yes", "--on-failure", "stop")
			given := h.try("$engine inspect -f '{{.HostConfig." + c.field + "}}' outfit_app_main")
			if given.Code != 0 {
				applied.Exits(1).Says("the cgroup is not mounted")
			} else if given.Stdout != c.want+"\n" {
				t.Errorf("%s: the engine was given %q", c.key, given.Stdout)
			}
		}
	})
}
