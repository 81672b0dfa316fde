package main

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const (
	// shippedBytes is the app's size unpacked, with its base.
	shippedBytes      = 200_000_000
	controllerAddress = "10.177.0.1"
	outfitPort        = 8080
	scriptPort        = 8081

	shippedDockerfile = `FROM %s/debian:12
COPY vendor /app/vendor
COPY src /app/src
CMD ["/app/vendor/busybox", "httpd", "-f", "-p", "8080", "-h", "/app/src"]
`
	shippedModule = `name: app
version: 1.0.0
images: {app: {build: ../..}}
install: [{id: web, type: container, image: app, init: true, ports: ["%d:8080"], ready: {http: "http://127.0.0.1:%[1]d/version"}}]
`
	shippedCompose = `services: {web: {image: "%s/app:latest", init: true, restart: always, ports: ["%d:8080"]}}`
	// shipScript takes how many hosts go at once. It waits for each as Outfit's ready check does.
	shipScript = `set -e
buildah build --quiet --layers --tls-verify=false --tag %[1]s/app:latest %[2]s
buildah push --quiet --tls-verify=false %[1]s/app:latest
seq -f 'h%%g' %[3]d | xargs -P "$1" -I HOST ssh -n -F %[4]s HOST \
	'cd /srv/app && docker-compose up --detach --pull always && until curl -sf 127.0.0.1:%[5]d/version; do sleep 0.1; done'
`
)

// shipper is a checkout of the app, with a builder's storage of its own.
type shipper struct {
	folder folder
	port   int
	// prefix starts each command. Its mounts end with its namespace.
	prefix   command
	versions *int
}

func (b *bench) newShipper(checkout folder, registry string, port int) shipper {
	checkout.write("Dockerfile", shippedDockerfile, registry)
	checkout.write(".dockerignore", "advisories\nship.sh\n")
	size := len(b.corpus.parts()[0].plain)
	for _, f := range b.corpus.files {
		if f.header.Typeflag == tar.TypeReg && size < shippedBytes {
			imagetest.WriteFile(filepath.Join(string(checkout), "vendor", f.header.Name), f.content) //nolint:gosec // the archive is the lab's own
			size += len(f.content)
		}
	}
	if size < shippedBytes {
		panic(fmt.Sprintf("the app has only %d bytes", size))
	}
	command{"cp", filepath.Join(os.Getenv("LAB_BASE"), "bin/busybox"), filepath.Join(string(checkout), "vendor")}.run(b.TempDir())
	storage := folder(b.TempDir())
	storage.write("storage.conf", "[storage]\ndriver = \"overlay\"\ngraphroot = \"%s/root\"\nrunroot = \"%[1]s/run\"\n", storage)
	prefix := command{"OUTFIT_BUILDER=buildah", "CONTAINERS_STORAGE_CONF=" + string(storage) + "/storage.conf", "unshare", "--mount"}
	return shipper{folder: checkout, port: port, prefix: prefix, versions: new(int)}
}

// edit changes one line, and returns it.
func (s shipper) edit() string {
	*s.versions++
	version := fmt.Sprint("version ", *s.versions)
	s.folder.write("src/version", "%s", version)
	return version
}

// ship changes one line and runs a command. It returns the time until every host served that line, and the command's own.
func (s shipper) ship(b *bench, c command) (live, whole sample) {
	version := s.edit()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	served := make(chan time.Time, 1)
	go func() {
		for n := 1; n <= benchHosts && ctx.Err() == nil; {
			if fetch(ctx, fmt.Sprintf("http://10.177.0.%d:%d/version", 10+n, s.port)) == version {
				n++
			} else {
				time.Sleep(50 * time.Millisecond)
			}
		}
		served <- time.Now()
	}()
	whole = b.measure(append(append(command{}, s.prefix...), c...))
	started := time.Now().Add(-whole.wall)
	live = whole
	select {
	case at := <-served:
		live.wall = min(at.Sub(started), whole.wall)
	case <-time.After(10 * time.Second):
		panic(fmt.Sprintf("%v ended, and not all hosts serve %s", c, version))
	}
	return live, whole
}

// fetch returns "" while nothing answers.
func fetch(ctx context.Context, url string) string {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	response, err := http.DefaultClient.Do(imagetest.Must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // a part of it is no version
	return string(body)
}

// prepareForCompose gives each host Compose, its file, and leave to pull over plain HTTP.
func (b *bench) prepareForCompose(registry string) {
	for n := 1; n <= benchHosts; n++ {
		compose := filepath.Join(os.Getenv("LAB_DOCKER"), "docker-compose")
		command{"scp", "-F", sshConfig, compose, fmt.Sprintf("h%d:/usr/bin/", n)}.run(b.TempDir())
		b.lab("enter", fmt.Sprint(n), "sh", "-ec",
			`mkdir -p /srv/app /etc/docker; echo "$1" >/srv/app/compose.yaml; echo "$2" >/etc/docker/daemon.json; systemctl restart docker`,
			"sh", fmt.Sprintf(shippedCompose, registry, scriptPort), fmt.Sprintf(`{"insecure-registries": [%q]}`, registry))
	}
}

func shipOneLine(b *bench) {
	heading("Ship a one-line change to a %d MB app, from the command to live on %d hosts", shippedBytes/1_000_000, benchHosts)
	b.boot(benchHosts, "docker")
	registry, _ := registrytest.StartDocker(b, controllerAddress)
	layout := imagetest.Layout(b.TempDir())
	layout.Tag("12", withHistory(layout, b.corpus.parts()[0].layer(1, "base")))
	command{"skopeo", "copy", "--dest-tls-verify=false", "oci:" + string(layout) + ":12", "docker://" + registry + "/debian:12"}.run(b.TempDir())
	b.prepareForCompose(registry)

	p := b.newProject(fewRecords)
	ours := b.newShipper(folder(p.folder), registry, outfitPort)
	var nodes strings.Builder
	for n := 1; n <= benchHosts; n++ {
		fmt.Fprintf(&nodes, "  h%d: {ssh: h%[1]d}\n", n)
	}
	ours.folder.write("outfit.yaml", "outfit: 1\nname: bench\nssh_config: %s\ngate: {advisories: [advisories]}\n"+
		"registries: {%q: {plain_http: true}}\nevery_node: [app]\nnodes:\n%s", sshConfig, registry, &nodes)
	ours.folder.write("modules/app/module.yaml", shippedModule, outfitPort)
	theirs := b.newShipper(folder(b.TempDir()), registry, scriptPort)
	theirs.folder.write("ship.sh", shipScript, registry, theirs.folder, benchHosts, sshConfig, scriptPort)
	script := func(atOnce int) command { return command{"sh", string(theirs.folder) + "/ship.sh", fmt.Sprint(atOnce)} }
	ours.ship(b, p.command("apply", "--yes"))
	theirs.ship(b, script(benchHosts))

	ended := map[string][]sample{}
	shipping := func(name string, s shipper, c command) contender {
		return contender{name, func(b *bench) sample {
			live, whole := s.ship(b, c)
			ended[name] = append(ended[name], whole)
			return live
		}}
	}
	contenders := []contender{
		shipping("outfit apply, a host at a time", ours, p.command("apply", "--yes")),
		shipping("outfit apply --all-at-once", ours, p.command("apply", "--yes", "--all-at-once")),
		shipping("the script, a host at a time", theirs, script(1)),
		shipping("the script, all at once", theirs, script(benchHosts)),
	}
	times := b.race(contenders...)
	best := min(times[2].wall, times[3].wall).Seconds()
	b.target(times[0].wall.Seconds() <= best/2, "%.2f times the best peer's time, and %.2f with --all-at-once; at most 0.5",
		times[0].wall.Seconds()/best, times[1].wall.Seconds()/best)

	heading("The same, until the command ends")
	for _, c := range contenders {
		median(c.name, ended[c.name])
	}

	heading("The part that both sides spend in the builder")
	b.race(contender{"buildah build", func(b *bench) sample {
		theirs.edit()
		return b.measure(append(slices.Clone(theirs.prefix), "buildah", "build", "--quiet", "--layers", "--tls-verify=false", string(theirs.folder)))
	}})
}
