// Package gate tests the gate through the command line, against real registries. The
// contract suite runs against the embedded store and olareg, and with the tag e2e against
// docker-registry.
package gate

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/cli"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

func TestMain(m *testing.M) { clitest.Main(m, cli.Main) }

// backEnd is where a gate keeps its images, and the kind of registry that is its upstream.
type backEnd struct {
	name     string
	start    func(registrytest.Owner) *registrytest.Registry
	embedded bool
}

var (
	embedded = backEnd{"embedded", registrytest.Olareg, true}
	olareg   = backEnd{"olareg", registrytest.Olareg, false}
)

// world is a project, its upstream and its store.
type world struct {
	t      *testing.T
	folder string
	// layout is where images are built.
	layout   imagetest.Layout
	upstream *registrytest.Registry
	// registry is nil for the embedded store.
	registry *registrytest.Registry

	project string
	images  map[string]string
	// gate and rest are further lines of outfit.yaml, inside that block and after it.
	gate []string
	rest string
	env  []string
}

func newWorld(t *testing.T, b backEnd) *world {
	t.Parallel()
	return newSerialWorld(t, b)
}

// newSerialWorld is for a test that sets its own process's environment.
func newSerialWorld(t *testing.T, b backEnd) *world {
	w := &world{t: t, project: "shop", folder: t.TempDir(), layout: imagetest.Layout(t.TempDir()), upstream: b.start(t), images: map[string]string{}}
	if w.gate = []string{"advisories: [advisories]"}; !b.embedded {
		w.registry = b.start(t)
		w.gate = append(w.gate, "registry: "+w.registry.Host+"/shop")
	}
	w.advise("SAMPLE-1", "flawed")
	return w
}

func onEachBackEnd(t *testing.T, test func(*world)) {
	t.Parallel()
	for _, b := range backEnds {
		t.Run(b.name, func(t *testing.T) { test(newWorld(t, b)) })
	}
}

func onEachRegistry(t *testing.T, test func(*world)) {
	t.Parallel()
	for _, b := range slices.DeleteFunc(slices.Clone(backEnds), func(b backEnd) bool { return b.embedded }) {
		t.Run(b.name, func(t *testing.T) { test(newWorld(t, b)) })
	}
}

func (w *world) path(name string) string { return filepath.Join(w.folder, name) }

func (w *world) write(name, content string) { imagetest.WriteFile(w.path(name), []byte(content)) }

func (w *world) remove(name string) { imagetest.Check(os.RemoveAll(w.path(name))) }

// advise adds a high flaw that version 2 of a package fixes.
func (w *world) advise(id, name string) {
	w.write("advisories/"+id+".json", string(imagetest.Advisory(id, "Debian:12", name, "2", "high")))
}

// debian is a layer with packages given as "name version".
func debian(packages ...string) imagetest.Layer {
	return imagetest.Gzip(imagetest.Tar(imagetest.Debian(packages...)...))
}

// filler is a layer of about size bytes that differs for each name.
func filler(name string, size int) imagetest.Layer {
	content := make([]byte, size)
	imagetest.Must(rand.NewChaCha8([32]byte([]byte(digest.FromString(name).Encoded()))).Read(content))
	return imagetest.Gzip(imagetest.Tar(name + "=." + string(content)))
}

func idOf(layer imagetest.Layer) digest.Digest { return digest.FromBytes(layer.Content) }

func (w *world) image(layers ...imagetest.Layer) v1.Descriptor {
	return w.layout.Image(runtime.GOARCH, v1.ImageConfig{}, layers...)
}

// publish pushes an image upstream as NAME:1, and has the project name it.
func (w *world) publish(name string, manifest v1.Descriptor) v1.Descriptor {
	w.upstream.Push(w.layout, manifest, name, "1")
	w.images[name] = w.upstream.Host + "/" + name + ":1"
	return manifest
}

// local has the project take an image from the layout, which holds what no registry would.
func (w *world) local(name string, manifest v1.Descriptor) {
	w.layout.Tag(name, manifest)
	w.images[name] = fmt.Sprintf("oci:%s:%s", w.layout, name)
}

func (w *world) command(args ...string) *exec.Cmd {
	project := "outfit: 1\nname: " + w.project + "\ngate:\n  " + strings.Join(w.gate, "\n  ") + "\nimages:\n"
	for _, name := range slices.Sorted(maps.Keys(w.images)) {
		project += fmt.Sprintf("  %s: %q\n", name, w.images[name])
	}
	w.write("outfit.yaml", project+w.rest)
	return clitest.Outfit(w.t, w.folder, w.env, args...)
}

func (w *world) outfit(args ...string) clitest.Result { return w.run(w.command(args...)) }

func (w *world) run(cmd *exec.Cmd) clitest.Result { return clitest.Show(w.t, cmd) }

// count checks how many requests there were.
func (w *world) count(requests registrytest.Requests, pattern string, want int) {
	w.t.Helper()
	if got := requests.Matching(pattern); len(got) != want {
		w.t.Errorf("%d requests match %q, want %d:\n%s", len(got), pattern, want, got)
	}
}

// gateRequests returns those to the gate's registry since they were last asked for.
func (w *world) gateRequests() registrytest.Requests {
	if w.registry == nil {
		return nil
	}
	return w.registry.Take()
}

func downloadOf(layer imagetest.Layer) string { return "^GET .*/blobs/" + idOf(layer).String() }

func uploadOf(layer imagetest.Layer) string { return "^PUT .*digest=.*" + idOf(layer).Encoded() }
