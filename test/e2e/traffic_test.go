//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
	"github.com/outfit/outfit/internal/testutil/traffictest"
)

const (
	// reportFolder is where, on a host, each client keeps its tallies.
	reportFolder = "/srv/load"
	// patientTimeout outlasts a busy machine's pauses. A stranger's requests only ever time out, so it has a short one.
	patientTimeout  = "10s"
	strangerTimeout = "250ms"
)

var buildTraffic = sync.OnceValues(func() (string, error) {
	program := filepath.Join(filepath.Dir(builtOutfit), "traffic")
	build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, "../traffic")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if printed, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the load generator: %w\n%s", err, printed)
	}
	return program, nil
})

// loadOptions say what surrounds the app.
type loadOptions struct {
	replicas int
	// proxy puts the catalogue's in front, and sibling adds a container that dials the app by its name.
	proxy   bool
	sibling bool
}

// loadedApp is a module whose container serves HTTP on 8080 and plain TCP on 9000 to the controller alone, and plain TCP on
// 9001 to all. Clients keep asking from outside, from the node and from containers, and a stranger keeps trying.
type loadedApp struct {
	*project
	node     *host
	stranger *host
	program  imagetest.Layer
	// version is the tag that the module names.
	version string
	// reports has each client's file, by where the client runs.
	reports map[string]string
	// checked are the tallies up to which losses have been accounted for.
	checked tallies
}

// tallies are by stream: "WHERE TARGET new" or "WHERE TARGET kept".
type tallies map[string]traffictest.Tally

const loadedAppModule = `
images: {app: "oci:../../app:v0", load: "oci:../../app:load"}
listens:
  - {port: 8080, from: [10.177.0.1, "fd77::1"]}
  - {port: 9000, from: [10.177.0.1, "fd77::1"]}
  - {port: 9001, from: anywhere}
install:
  - id: web
    type: container
    image: app
    command: [serve, "tcp://:9000", "tcp://:9001", "http://:8080"]
    ports: ["8080", "9000", "9001"]
    replicas: %d
    ready: {http: "http://127.0.0.1:${port:8080}/up"}
`

func targetsAt(hosts ...string) (targets []string) {
	for _, host := range hosts {
		targets = append(targets, "http://"+net.JoinHostPort(host, "8080"), "tcp://"+net.JoinHostPort(host, "9000"))
	}
	return targets
}

// loadContainer is an entry of an install list.
func loadContainer(id string, targets []string) string {
	command := imagetest.Must(json.Marshal(append([]string{"load", reportFolder + "/" + id, patientTimeout}, targets...)))
	return fmt.Sprintf("  - {id: %s, type: container, image: load, command: %s, volumes: ['%[3]s:%[3]s']}\n", id, command, reportFolder)
}

// startLoadedApp returns once every client is being answered.
func startLoadedApp(p *project, node *host, options loadOptions) *loadedApp {
	t := p.t
	t.Helper()
	program := string(imagetest.Must(os.ReadFile(built(t, buildTraffic))))
	a := &loadedApp{
		project:  p,
		node:     node,
		stranger: boot(t, "none"),
		program:  imagetest.Gzip(imagetest.Tar(append(imagetest.Debian("base-files 12"), "bin/", "bin/traffic="+program)...)),
		version:  "v0",
		reports:  map[string]string{},
	}
	a.tag("v0")
	a.tag("load")
	a.writeProject(options)
	node.run("mkdir " + reportFolder)
	a.apply().Exits(0)

	outside := targetsAt(node.address)
	own := targetsAt("127.0.0.1", node.address)
	// Podman passes no IPv6 on to a container on a network without it, with or without a swap.
	if node.engine == "docker" {
		outside = append(outside, targetsAt(node.address6())...)
		own = append(own, targetsAt("::1")...)
	}
	if options.proxy {
		outside = append(outside, "http://"+node.address+":80")
	}
	a.loadFromController(outside)
	a.loadFrom(node, "node", patientTimeout, own)
	a.loadFrom(a.stranger, "public", patientTimeout, []string{"tcp://" + node.address + ":9001"})
	a.loadFrom(a.stranger, "stranger", strangerTimeout, a.forbiddenTargets())
	a.checked = a.awaitVersion("v0")
	return a
}

// forbiddenTargets include the first spare port of a stand-in, and of a further replica.
func (a *loadedApp) forbiddenTargets() []string {
	targets := targetsAt(a.node.address, a.node.address6())
	for _, port := range []int{61000, 61003} {
		targets = append(targets, fmt.Sprintf("tcp://%s:%d", a.node.address, port), fmt.Sprintf("tcp://[%s]:%d", a.node.address6(), port))
	}
	return targets
}

func (a *loadedApp) tag(version string) {
	layout := imagetest.Layout(filepath.Join(a.folder, "app"))
	config := v1.ImageConfig{Entrypoint: []string{"/bin/traffic"}}
	layout.Tag(version, layout.Image(runtime.GOARCH, config, a.program, imagetest.Gzip(imagetest.Tar("version="+version))))
}

func (a *loadedApp) writeProject(options loadOptions) {
	onNode := labtest.Root(a.t, a.node.number) + reportFolder
	app := fmt.Sprintf(loadedAppModule, max(options.replicas, 1))
	if options.sibling {
		app += loadContainer("sibling", targetsAt("web"))
		a.reports["sibling"] = onNode + "/sibling"
	}
	a.reports["container"] = onNode + "/container"
	a.module("other", "images: {load: \"oci:../../app:load\"}\ninstall:\n"+loadContainer("container", targetsAt("one.internal")))
	modules := "app, other"
	keys := strings.TrimSuffix(a.inLab(""), "images:\n")
	if options.proxy {
		app += fmt.Sprintf("requires: [route]\ncontributes: {route: {host: %s, port: \"${port:8080}\"}}\n", a.node.address)
		modules = "proxy, " + modules
		keys = a.inLab("oci:"+string(catalogueImages().layout), "proxy/server=caddy") +
			fmt.Sprintf("repositories: [{name: catalogue, source: {type: local, local: {path: %s}}}]\nsettings: {proxy: {https: \"off\"}}\n", catalogue)
	}
	a.module("app", app)
	a.write("outfit.yaml", fmt.Sprintf("outfit: 1\nname: lab\n%snodes:\n  one: {ssh: %s, modules: [%s]}\n", keys, a.node.name, modules))
}

func (a *loadedApp) loadFromController(targets []string) {
	a.reports["outside"] = filepath.Join(a.t.TempDir(), "outside")
	load := exec.CommandContext(a.t.Context(), built(a.t, buildTraffic), append([]string{"load", a.reports["outside"], patientTimeout}, targets...)...)
	imagetest.Check(load.Start())
	a.t.Cleanup(func() { _ = load.Wait() }) // the test's end kills it
}

func (a *loadedApp) loadFrom(h *host, where, timeout string, targets []string) {
	root := labtest.Root(a.t, h.number)
	clitest.Execute(a.t, "cp", built(a.t, buildTraffic), root+"/srv/traffic-"+where).Exits(0)
	report := reportFolder + "/" + where
	h.run(fmt.Sprintf("mkdir -p %s; systemd-run --quiet /srv/traffic-%s load %s %s '%s'", reportFolder, where, report, timeout, strings.Join(targets, "' '")))
	a.reports[where] = root + report
}

func isStranger(stream string) bool { return strings.HasPrefix(stream, "stranger ") }

// read returns nil until every client has reported.
func (a *loadedApp) read() tallies {
	all := tallies{}
	for where, report := range a.reports {
		written, err := os.ReadFile(report)
		if err != nil {
			return nil
		}
		var own tallies
		imagetest.Check(json.Unmarshal(written, &own))
		for name, tally := range own {
			all[where+" "+name] = tally
		}
	}
	return all
}

// awaitVersion waits until each stream has had further answers from a version, so that no earlier request is still under way.
func (a *loadedApp) awaitVersion(version string) tallies {
	a.t.Helper()
	var before, now tallies
	var behind []string
	defer func() {
		for _, name := range behind {
			a.t.Logf("%s has no answer from %s: %+v", name, version, now[name])
		}
	}()
	clitest.Await(a.t, "answers from "+version, func() bool {
		now = a.read()
		if before == nil {
			before = now
			return false
		}
		behind = nil
		for name, tally := range now {
			if !isStranger(name) && (tally.Version != version || tally.Answered <= before[name].Answered) {
				behind = append(behind, name)
			}
		}
		return now != nil && len(behind) == 0
	})
	return now
}

// serves waits for a version, and returns the streams that have lost requests since the last time, with how many.
func (a *loadedApp) serves(version string) map[string]int {
	a.t.Helper()
	now := a.awaitVersion(version)
	lost := map[string]int{}
	for name, tally := range now {
		if count := tally.Lost - a.checked[name].Lost; count > 0 && !isStranger(name) {
			lost[name] = count
		}
	}
	a.checked = now
	return lost
}

// lostNothing checks that a version serves, and that no request was lost on the way.
func (a *loadedApp) lostNothing(during, version string) {
	a.t.Helper()
	lost := a.serves(version)
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		losses := a.checked[name].Losses
		a.t.Errorf("%s: %s lost %d: %q", during, name, lost[name], losses[max(0, len(losses)-lost[name]):])
	}
}

// ship applies a new image.
func (a *loadedApp) ship(version string) clitest.Result {
	a.t.Helper()
	a.tag(version)
	a.name(version)
	return a.apply()
}

func (a *loadedApp) name(version string) {
	a.edit("modules/app/module.yaml", "app:"+a.version+`"`, "app:"+version+`"`)
	a.version = version
}

// goThroughEveryChange makes some updates, one that crashes, a rollback and a restart, and checks that none loses a request.
func (a *loadedApp) goThroughEveryChange(updates int) {
	a.t.Helper()
	var previous string
	for n := 1; n <= updates; n++ {
		previous = a.version
		a.ship(fmt.Sprint("v", n)).Exits(0).Says("no interruption").Lacks("interrupts service")
		a.lostNothing("the update to "+a.version, a.version)
	}

	good := a.version
	a.ship("crash").Exits(1).Says("this version crashes")
	a.lostNothing("the update that crashes", good)

	a.outfit("rollback", "--yes").Exits(0).Says("no interruption")
	a.lostNothing("the rollback", previous)
	a.name(previous)

	before := a.node.run("$engine inspect -f '{{.State.StartedAt}}' outfit_app_web")
	a.outfit("restart", "one", "app.web").Exits(0)
	a.lostNothing("the restart", previous)
	if a.node.run("$engine inspect -f '{{.State.StartedAt}}' outfit_app_web") == before {
		a.t.Error("the restart left the container as it was")
	}
	a.checkClients()
}

// checkClients checks who was let in, and as whom, since the load began.
func (a *loadedApp) checkClients() {
	a.t.Helper()
	var answered, refused int
	for name, tally := range a.checked {
		seenAs := slices.Collect(maps.Keys(tally.Clients))
		switch {
		case isStranger(name):
			refused += tally.Lost
			if tally.Answered > 0 || tally.Lost == 0 {
				a.t.Errorf("%s must try and get no answer: %+v", name, tally)
			}
		case len(seenAs) != 1:
			a.t.Errorf("%s was seen under several addresses: %v", name, tally.Clients)
		case strings.HasPrefix(name, "outside ") && strings.Contains(name, a.node.address) && seenAs[0] != controllerAddress,
			strings.HasPrefix(name, "public ") && seenAs[0] != a.stranger.address:
			a.t.Errorf("%s was seen as %s", name, seenAs[0])
		case strings.HasSuffix(name, " kept") && tally.Connections > tally.Answered/2:
			a.t.Errorf("%s didn't keep its connections: %+v", name, tally)
		}
		answered += tally.Answered
	}
	a.t.Logf("%s: %d requests were answered, and %d of a stranger's were not", a.node.engine, answered, refused)
}
