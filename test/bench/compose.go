package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// compose starts a project afresh, with these lines as its images.
func (p project) compose(images string) {
	p.declare("", nil)
	path := filepath.Join(p.folder, "outfit.yaml")
	imagetest.WriteFile(path, append(imagetest.Must(os.ReadFile(path)), images...))
}

// withHistory stores an image of one layer. buildah can't build on one that has no history.
func withHistory(layout imagetest.Layout, layer imagetest.Layer) v1.Descriptor {
	return layout.Manifest(layout.Blob(v1.MediaTypeImageConfig, imagetest.Must(json.Marshal(v1.Image{
		Platform: v1.Platform{OS: "linux", Architecture: runtime.GOARCH}, RootFS: v1.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.DiffID}},
		History: []v1.History{{Created: new(time.Unix(0, 0)), CreatedBy: "mmdebstrap"}},
	}))), layout.Blob(layer.MediaType, layer.Content))
}

// builder is buildah with a storage of its own.
type builder struct {
	folder string
}

func (b *bench) newBuilder(containerfile string) builder {
	folder := b.TempDir()
	imagetest.WriteFile(filepath.Join(folder, "context", "Containerfile"), []byte(containerfile))
	return builder{folder}
}

// build leaves its image in buildah's own storage, which spares it compressing anything. Its mounts end with its namespace.
func (r builder) build() command {
	return command{
		"unshare", "--mount", "buildah", "--root", r.folder + "/root", "--runroot", r.folder + "/run", "--storage-driver", "overlay",
		"build", "--layers", "--isolation", "chroot", "--tls-verify=false", "-t", "made", r.folder + "/context",
	}
}

func composeBesideBuildah(b *bench) {
	heading("Compose the PostgreSQL image with OpenTofu from a donor")
	registry := registrytest.Docker(b)
	layout := imagetest.Layout(b.TempDir())
	tofu := imagetest.Gzip(imagetest.Tar("usr/local/bin/tofu=" + string(imagetest.Must(os.ReadFile(imagetest.Must(exec.LookPath("tofu")))))))
	registry.Push(layout, withHistory(layout, b.corpus.postgres), "postgres", "15")
	registry.Push(layout, layout.Image(runtime.GOARCH, v1.ImageConfig{}, tofu), "tofu", "1")
	p := b.newProject(fewRecords)
	imagetest.WriteFile(filepath.Join(p.folder, "advisories", "go.json"), imagetest.Advisory("SAMPLE-1", "Go", "example.com/not-used", "1.0.0", "high"))
	recipe := fmt.Sprintf("  app: {base: '%s/postgres:15', copy: [{image: '%[1]s/tofu:1', src: /usr/local/bin/tofu, dest: /usr/bin/tofu}], config: {labels: {edition: '0'}}}\n", registry.Host)
	containerfile := fmt.Sprintf("FROM %s/postgres:15\nCOPY --from=%[1]s/tofu:1 /usr/local/bin/tofu /usr/bin/tofu\nLABEL edition=0\n", registry.Host)
	mirror := func(b *bench) sample { return b.measure(p.command("mirror")).says("accepted", 1) }
	cold := b.race(contender{"outfit mirror, cold (compose and scan)", func(b *bench) sample {
		p.compose(recipe)
		return mirror(b)
	}}, contender{"buildah build, cold", func(b *bench) sample { return b.measure(b.newBuilder(containerfile).build()) }})
	ratio := cold[1].wall.Seconds() / cold[0].wall.Seconds()
	b.target(ratio >= 2, "%.2f times as fast cold; at least 2", ratio)

	// Each round makes a new image, with a label of its own.
	warmed := b.newBuilder(containerfile)
	edition := 0
	b.measure(warmed.build())
	relabel := func(path, format string) {
		text := string(imagetest.Must(os.ReadFile(path)))
		imagetest.WriteFile(path, []byte(strings.Replace(text, fmt.Sprintf(format, edition-1), fmt.Sprintf(format, edition), 1)))
	}
	warm := b.race(contender{"outfit mirror, warm (compose and scan)", func(b *bench) sample {
		edition++
		relabel(filepath.Join(p.folder, "outfit.yaml"), "edition: '%d'")
		return mirror(b)
	}}, contender{"buildah build, warm", func(b *bench) sample {
		relabel(filepath.Join(warmed.folder, "context", "Containerfile"), "edition=%d")
		return b.measure(warmed.build())
	}})
	ratio = warm[1].wall.Seconds() / warm[0].wall.Seconds()
	b.target(ratio >= 3, "%.1f times as fast warm; at least 3", ratio)
}

func composeAMatrix(b *bench) {
	const versions, bases = 7, 2
	registry := registrytest.Docker(b)
	layout := imagetest.Layout(b.TempDir())
	parts := b.corpus.parts()
	var distinct int64
	offer := func(name string, tag int, content part) {
		var platforms []v1.Descriptor
		for _, architecture := range []string{"amd64", "arm64"} {
			layer := content.layer(1, fmt.Sprint(name, "/", tag, architecture))
			platforms = append(platforms, layout.Image(architecture, v1.ImageConfig{}, layer))
			distinct += int64(len(layer.Content)) + new(published).configSize(layout, platforms[len(platforms)-1])
		}
		registry.Push(layout, layout.Index(platforms...), name, fmt.Sprint(tag))
	}
	for n := range bases {
		offer("base", n, parts[0])
	}
	for n := range versions {
		offer("tool", n, b.corpus.tool(n))
	}
	heading("Compose %d versions on %d bases for 2 platforms, from %d MB of inputs", versions, bases, distinct/1e6)
	p := b.newProject(fewRecords)
	recipe := fmt.Sprintf("  app: {matrix: {base: [0, 1], tool: [0, 1, 2, 3, 4, 5, 6]}, tag: '${matrix:base}-${matrix:tool}', base: '%s/base:${matrix:base}',\n"+
		"    copy: [{image: '%[1]s/tool:${matrix:tool}', src: /opt, dest: /srv/tool}], links: {/usr/bin/tool: /srv/tool/program}}\n", registry.Host)
	mirror := func(b *bench) sample { return b.measure(p.command("mirror")).says("accepted", versions*bases) }
	b.race(contender{"outfit mirror, cold", func(b *bench) sample {
		p.compose(recipe)
		registry.Take()
		return mirror(b)
	}})
	read := registry.Take().Matching("^GET .*/blobs/").Sent()
	b.target(read == distinct, "%d bytes of blobs read from upstream; the %d distinct ones, once", read, distinct)
	stored, large := sizeOf(filepath.Join(p.folder, ".outfit", "store", "blobs"))
	b.target(large == 2*(bases+2*versions), "%d bytes written to the store, %d of them new, with %d layers of over 1 MB; one for each base, donor and copy", stored, stored-read, large)
	b.race(contender{"outfit mirror, with nothing changed", mirror})
	again, _ := sizeOf(filepath.Join(p.folder, ".outfit", "store", "blobs"))
	requests := len(registry.Take())
	b.target(requests == 0 && again == stored, "%d requests and %d bytes written; none", requests, again-stored)
}

// sizeOf returns the bytes in a folder, and how many of its files have more than a megabyte.
func sizeOf(folder string) (bytes int64, large int) {
	imagetest.Check(filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size := imagetest.Must(entry.Info()).Size()
			bytes += size
			if size > 1e6 {
				large++
			}
		}
		return err
	}))
	return bytes, large
}
