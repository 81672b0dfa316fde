//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	orasoci "oras.land/oras-go/v2/content/oci"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const buildToken = "npm-token-4f9a1c77e2" //nolint:gosec // made up

// appDockerfile names its registry as REGISTRY. No builder could pull from that, since it has no TLS.
const appDockerfile = `ARG BASE=REGISTRY/box:1
FROM ${BASE} AS dependencies
RUN --mount=type=secret,id=token --mount=type=secret,id=key grep -q ^npm /run/secrets/token && grep -q ^ssh /run/secrets/key
RUN cat /proc/sys/kernel/random/uuid > /dependencies

FROM scratch AS staged
COPY bound /staged

FROM dependencies AS prod
RUN --mount=type=bind,from=staged,target=/stage cat /stage/staged > /www/staged
ARG GREETING
COPY --from=REGISTRY/donor:1 /gift /www/gift
RUN --mount=type=bind,from=REGISTRY/donor:1,target=/donor cat /donor/gift > /www/mounted
RUN --mount=type=bind,source=bound,target=/bound cat /bound > /www/bound && echo "$GREETING" > /www/greeting
COPY . /www/
HEALTHCHECK --interval=1s CMD ["true"]
CMD ["httpd", "-f", "-p", "8080", "-h", "/www"]

FROM REGISTRY/never-pushed:1 AS unused
`

const appModule = `images:
  app:
    build:
      context: ../..
      target: prod
      args: {GREETING: "hello, $USER"}
      secrets: {token: {env: BUILD_TOKEN}, key: {file: ../../deploy.key}}
install:
  - {id: web, type: container, image: app, ports: ["8080:8080"], stop_timeout: 1s, ready: {http: "http://127.0.0.1:8080/version"}}
`

// workstation is a project, and the machine on which Outfit builds it.
type workstation struct {
	*project
	node     *host
	registry string
	// run runs Outfit in the project.
	run func(args ...string) clitest.Result
}

// onHost runs Outfit on the node itself, where the engine is also the builder.
func onHost(t *testing.T, engine string, env ...string) *workstation {
	h := boot(t, engine)
	root := labtest.Root(t, h.number)
	w := &workstation{project: newProject(t), node: h}
	imagetest.Check(os.CopyFS(filepath.Join(root, "srv/app"), os.DirFS(w.folder)))
	w.folder = filepath.Join(root, "srv/app")
	install(builtOutfit, filepath.Join(root, "usr/bin/outfit"))
	w.run = func(args ...string) clitest.Result {
		return labtest.Try(t, h.number, "outfit -C /srv/app "+strings.Join(args, " "), append(env, "BUILD_TOKEN="+buildToken)...)
	}
	w.declare("{local: true, modules: [app]}")
	return w
}

func install(program, at string) {
	imagetest.WriteFile(at, imagetest.Must(os.ReadFile(program)))
	imagetest.Check(os.Chmod(at, 0o755)) //nolint:gosec // it is a program
}

func withBuildx(t *testing.T) *workstation {
	w := onHost(t, "docker")
	root := labtest.Root(t, w.node.number)
	install(filepath.Join(os.Getenv("LAB_DOCKER"), "docker"), filepath.Join(root, "usr/bin/docker"))
	w.node.try("mkdir -p /tmp/p; printf 'outfit: 1\\nname: p\\nimages: {a: {build: .}}' > /tmp/p/outfit.yaml;" +
		"echo FROM scratch > /tmp/p/Dockerfile; OUTFIT_BUILDER=docker outfit -C /tmp/p lock").Exits(1).Says("docker lacks its buildx plugin")
	install(filepath.Join(os.Getenv("LAB_DOCKER"), "docker-buildx"), filepath.Join(root, "usr/libexec/docker/cli-plugins/docker-buildx"))
	// The selected builder can't see the engine's images, and here it can't even start.
	w.node.run("docker buildx create --use --driver remote unix:///nonexistent/buildkitd.sock")
	return w
}

// withBuildah runs Outfit on the controller, with a Docker host as its node.
func withBuildah(t *testing.T) *workstation {
	w := &workstation{project: newProject(t), node: boot(t, "docker")}
	storage := imagetest.Must(os.MkdirTemp(os.Getenv("LAB_RUN"), "buildah-"))
	settings := filepath.Join(storage, "storage.conf")
	imagetest.WriteFile(settings, fmt.Appendf(nil, "[storage]\ndriver = \"vfs\"\ngraphroot = \"%s/root\"\nrunroot = \"%[1]s/run\"\n", storage))
	w.run = func(args ...string) clitest.Result {
		command := exec.CommandContext(t.Context(), w.program, append([]string{"-C", w.folder}, args...)...)
		command.Env = append(os.Environ(), "OUTFIT_BUILDER=buildah", "BUILDAH_ISOLATION=chroot", "CONTAINERS_STORAGE_CONF="+settings, "BUILD_TOKEN="+buildToken)
		return clitest.Run(t, command)
	}
	w.declare(fmt.Sprintf("{ssh: %s, modules: [app]}", w.node.name), "ssh_config: "+sshConfig)
	return w
}

func (w *workstation) declare(node string, more ...string) {
	w.registry, _ = registrytest.StartDocker(w.t, controllerAddress)
	w.write("outfit.yaml", fmt.Sprintf("outfit: 1\nname: lab\ngate: {advisories: [advisories]}\nregistries: {%q: {plain_http: true}}\nnodes: {one: %s}\n%s\n",
		w.registry, node, strings.Join(more, "\n")))
}

// push publishes an image for two architectures.
func (w *workstation) push(name string, config v1.ImageConfig, layers ...imagetest.Layer) {
	folder := w.t.TempDir()
	layout := imagetest.Layout(folder)
	index := layout.Index(layout.WithHistory(layout.Image("amd64", config, layers...)), layout.WithHistory(layout.Image("arm64", config, layers...)))
	target := registrytest.Plain(w.registry, name)
	imagetest.Check(oras.CopyGraph(w.t.Context(), orasoci.NewStorageFromFS(os.DirFS(folder)), target, index, oras.DefaultCopyGraphOptions))
	imagetest.Check(target.Tag(w.t.Context(), index, "1"))
}

func (w *workstation) pushBases(edition string) {
	w.push("box", v1.ImageConfig{Env: []string{"PATH=/bin"}}, busybox(), imagetest.Gzip(imagetest.Tar("www/", "www/base="+edition)))
	w.push("donor", v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("gift="+edition)))
}

func (w *workstation) dockerfile(text string) {
	w.write("Dockerfile", strings.ReplaceAll(text, "REGISTRY", w.registry))
}

func (w *workstation) read(name string) string {
	return string(imagetest.Must(os.ReadFile(filepath.Join(w.folder, name))))
}

// built returns the platforms of the locked image.
func (w *workstation) built() []oci.Runnable {
	lock := imagetest.Must(lockfile.Parse("outfit.lock", []byte(w.read("outfit.lock"))))
	return imagetest.Must(oci.Runnables(blob.Folder(filepath.Join(w.folder, ".outfit/store")).Read, lock.Images["app/app"].Digest))
}

func (w *workstation) layers() []digest.Digest { return oci.Digests(w.built()[0].Manifest.Layers) }

// serves checks pairs of a path and its content.
func (w *workstation) serves(pairs ...string) {
	w.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		w.node.expect("curl -sf 127.0.0.1:8080/"+pair[0]+" || echo absent", pair[1])
	}
}

func TestShippingWithEachBuilder(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) *workstation{
		"docker":  func(t *testing.T) *workstation { return onHost(t, "docker") },
		"buildx":  withBuildx,
		"podman":  func(t *testing.T) *workstation { return onHost(t, "podman") },
		"buildah": withBuildah,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := prepare(t)
			w.shipsTheFirstVersion(strings.Replace(name, "buildx", "docker", 1))
			w.shipsOnlyWhatChanged()
			w.changesNothingIfTheBuildFails()
			w.buildsForTwoPlatforms()
			if name == "docker" || name == "buildx" {
				w.runsThePinnedFrontend()
			}
		})
	}
}

func (w *workstation) shipsTheFirstVersion(builder string) {
	w.pushBases("first")
	w.dockerfile(appDockerfile)
	w.module("app", appModule)
	for name, content := range map[string]string{
		"version": "1", "bound": "1", "deploy.key": "ssh-key-0b1d5e6a90c3", ".env": "A=1", ".git/config": "x", "notes": "x", "kept": "kept",
		".dockerignore": "kept", "Dockerfile.dockerignore": "notes",
	} {
		w.write(name, content)
	}
	w.run("apply", "--yes").Exits(0).Says("building app/app for linux/"+runtime.GOARCH+" with "+builder, "left out .env")
	w.serves("version", "1", "base", "first", "gift", "first", "mounted", "first", "greeting", "hello, $USER", "kept", "kept")
	if !strings.Contains(fmt.Sprint(w.built()[0].Healthcheck), "true") {
		w.t.Errorf("the image has lost its HEALTHCHECK: %+v", w.built()[0].Healthcheck)
	}
	// An apply changes the lock and the state, which lie in the context.
	w.run("apply", "--yes").Exits(0).Says("Nothing to do.").Lacks("building")
}

func (w *workstation) shipsOnlyWhatChanged() {
	before := w.layers()
	w.pushBases("second")
	w.write("version", "2")
	w.run("status").Says("the source of app/app has changed")
	w.run("apply", "--yes", "--locked").Exits(4).Lacks("building")
	w.run("apply", "--yes").Exits(0)
	w.serves("version", "2", "base", "first", "gift", "first")
	if after := w.layers(); !slices.Equal(before[:len(before)-1], after[:len(after)-1]) || slices.Equal(before, after) {
		w.t.Errorf("only the last layer should differ:\n%v\n%v", before, after)
	}
	w.node.expect(`$engine exec $($engine ps -q) sh -c 'cd /www; for f in outfit.* .outfit .git .env deploy.key notes modules/app/*; do test ! -e "$f" || echo $f; done'`, "")

	w.write("bound", "2")
	w.edit("Dockerfile", "COPY . /www/", "COPY version /www/")
	w.run("lock", "--update").Exits(0)
	w.write("bound", "3")
	w.run("apply", "--yes").Exits(0)
	w.serves("base", "second", "gift", "second", "mounted", "second", "bound", "3", "staged", "3")

	w.run("rollback", "--yes").Exits(0).Lacks("building")
	w.serves("base", "first", "version", "2")
}

func (w *workstation) changesNothingIfTheBuildFails() {
	lock := w.read("outfit.lock")
	w.edit("Dockerfile", "HEALTHCHECK", "RUN --mount=type=secret,id=token echo denied for $(cat /run/secrets/token) && false\nHEALTHCHECK")
	w.run("apply", "--yes").Exits(1).Says("build` failed", "denied for [").Lacks(buildToken)
	w.edit("Dockerfile", "&& false", "> /saved")
	w.run("apply", "--yes").Exits(3).Says("the build secret token is in its layer").Lacks(buildToken)
	if w.read("outfit.lock") != lock {
		w.t.Error("a failed build changed the lock")
	}
	w.serves("base", "first", "version", "2")
}

// buildsForTwoPlatforms runs nothing for the other one, so it needs no emulation.
func (w *workstation) buildsForTwoPlatforms() {
	w.edit("modules/app/module.yaml", "    build:", "    platforms: [linux/arm64, linux/amd64]\n    build:")
	for _, base := range []string{"REGISTRY/box:1", "scratch"} {
		w.dockerfile("FROM --platform=$BUILDPLATFORM REGISTRY/box:1 AS compile\nARG TARGETARCH\nRUN echo $TARGETARCH > /for\n" +
			"FROM " + base + " AS prod\nCOPY --from=compile /for /for\n")
		w.run("lock").Exits(0)
		built := w.built()
		if got := oci.JoinPlatforms(oci.PlatformsOf(built)); got != "linux/amd64, linux/arm64" {
			w.t.Fatalf("on %s it was built for %s", base, got)
		}
		for _, platform := range built {
			top := platform.Manifest.Layers[len(platform.Manifest.Layers)-1]
			packed := imagetest.Must(os.ReadFile(imagetest.Layout(filepath.Join(w.folder, ".outfit/store")).BlobPath(top.Digest)))
			content := imagetest.Must(io.ReadAll(imagetest.Must(gzip.NewReader(bytes.NewReader(packed)))))
			if !bytes.Contains(content, []byte(platform.Platform.Architecture+"\n")) {
				w.t.Errorf("on %s, %s has what was compiled for another platform", base, platform.Platform)
			}
		}
	}
}

// runsThePinnedFrontend has one that only shows that it was run.
func (w *workstation) runsThePinnedFrontend() {
	w.push("frontend", v1.ImageConfig{Entrypoint: []string{"/bin/sh", "-c", "exit 42"}}, busybox())
	w.dockerfile("# syntax=REGISTRY/frontend:1\nFROM scratch AS prod\nCOPY version /\n")
	w.run("lock").Exits(1).Says("gateway.v0: exit code: 42")
}
