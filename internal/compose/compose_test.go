package compose

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/imagetest"
	"github.com/outfit/outfit/internal/spec"
)

var files = fstest.MapFS{
	"tool":              {Data: []byte("#!tool"), Mode: 0o700, ModTime: time.Now()},
	"arm":               {Data: []byte("\x7fELF\x02\x01" + strings.Repeat("\x00", 12) + "\xb7\x00")},
	"tree/b":            {Data: []byte("b"), Mode: 0o600},
	"tree/a/one":        {Data: []byte("1")},
	"tree/link":         {Data: []byte("b"), Mode: fs.ModeSymlink},
	"mac":               {Data: []byte("\xcf\xfa\xed\xfe" + strings.Repeat("\x00", 16))},
	"project/.outfit/x": {},
	"pipe":              {Mode: fs.ModeNamedPipe},
}

func planned(t *testing.T, definition string) ([]Layer, spec.Recipe, error) {
	t.Helper()
	var faults document.Faults
	project := spec.ParseProject("f", []byte("{outfit: 1, name: p, images: {i: {base: scratch, "+definition+"}}}"), &faults)
	imagetest.Check(faults.Err())
	recipe := new(project.Images["i"]).Recipe(image.Linux("amd64"), &faults)
	layers, err := Plan(recipe, image.Linux("amd64"), func(name string) (fs.FS, string) { return files, name })
	return layers, recipe, err
}

// If only the digest changes, the compressor or encoding has, and every user's composed
// images would be deployed again.
func TestTheSameInputsGiveTheSameDigest(t *testing.T) {
	layers, recipe, err := planned(t, `copy: [{file: tree, dest: /srv/tree, owner: 7, group: 8}, {file: tool, dest: /srv/tree/}, {file: tool, dest: /x, mode: 4750}],
		links: {/bin/t: /x}, config: {entrypoint: [/x], env: {B: 2, A: "${platform:arch}"}, ports: [80, 53/udp], user: "7", workdir: /srv, labels: {k: v}}`)
	imagetest.Check(err)
	var listing strings.Builder
	sink := func(mediaType string, fill func(io.Writer) error) (v1.Descriptor, error) {
		var blob bytes.Buffer
		imagetest.Check(fill(&blob))
		described := v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(blob.Bytes()), Size: int64(blob.Len())}
		if config, _, isConfig := strings.Cut(blob.String(), `,"rootfs"`); isConfig {
			listing.WriteString(config)
		} else if mediaType == v1.MediaTypeImageLayerGzip {
			archive := tar.NewReader(imagetest.Must(gzip.NewReader(&blob)))
			for h, err := archive.Next(); err == nil; h, err = archive.Next() {
				fmt.Fprintf(&listing, "%04o %d:%d %d %s [%s%s]\n", h.Mode, h.Uid, h.Gid, h.ModTime.Unix(), h.Name, h.Linkname, imagetest.Must(io.ReadAll(archive)))
			}
			listing.WriteString("--\n")
		}
		return described, nil
	}
	manifest := imagetest.Must(Write(sink, layers, recipe.Config, image.Linux("amd64"), time.Unix(5, 0)))
	const want = `0755 0:0 5 srv/ []
0755 7:8 5 srv/tree/ []
0755 7:8 5 srv/tree/a/ []
0644 7:8 5 srv/tree/a/one [1]
0644 7:8 5 srv/tree/b [b]
0777 7:8 5 srv/tree/link [b]
--
0755 0:0 5 srv/ []
0755 7:8 5 srv/tree/ []
0755 0:0 5 srv/tree/tool [#!tool]
--
4750 0:0 5 x [#!tool]
--
0755 0:0 5 bin/ []
0777 0:0 5 bin/t [/x]
--
{"created":"1970-01-01T00:00:05Z","architecture":"amd64","os":"linux","config":{"User":"7","ExposedPorts":{"53/udp":{},"80/tcp":{}},` +
		`"Env":["A=amd64","B=2"],"Entrypoint":["/x"],"WorkingDir":"/srv","Labels":{"k":"v"}}`
	if diff := cmp.Diff(want, listing.String()); diff != "" {
		t.Error(diff)
	}
	if manifest.Digest != "sha256:924e153859e3b9d822bf7c7c908fd8134c08a8af46a6be7b0473a2c5922f687c" {
		t.Errorf("the digest is %s", manifest.Digest)
	}
}

func TestWhatCannotBeComposedIsNamed(t *testing.T) {
	for definition, want := range map[string]string{
		"copy: [{file: arm, dest: /x}]":                                 "arm is built for arm64, but this platform of the image is linux/amd64",
		"copy: [{file: nothing, dest: /x}]":                             "copying nothing: file does not exist",
		"copy: [{file: mac, dest: /x}]":                                 "mac is built for macOS",
		"copy: [{file: project, dest: /x}]":                             "it holds the store",
		"copy: [{file: pipe, dest: /x}]":                                "not a file, folder or link",
		"copy: [{file: tree, dest: /x}, {file: tool, dest: /x}]":        "already a folder",
		"copy: [{file: tree, dest: /x}, {file: tool, dest: /x/link/y}]": "lies under /x/link",
		"copy: [{file: tool, dest: /.wh.x}]":                            "can't be a file's path",
		"copy: [{file: tool, dest: /x}], links: {/x/y: z}":              "lies under /x",
	} {
		if _, _, err := planned(t, definition); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", definition, err, want)
		}
	}
}
