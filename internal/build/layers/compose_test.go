package layers

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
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

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var (
	amd64      = oci.Linux("amd64")
	armProgram = "\x7fELF\x02\x01" + strings.Repeat("\x00", 12) + "\xb7\x00"

	files = fstest.MapFS{
		"tool":              {Data: []byte("#!tool"), Mode: 0o700, ModTime: time.Now()},
		"arm":               {Data: []byte(armProgram)},
		"tree/b":            {Data: []byte("b"), Mode: 0o600},
		"tree/a/one":        {Data: []byte("1")},
		"tree/link":         {Data: []byte("b"), Mode: fs.ModeSymlink},
		"libraries/arm.so":  {Data: []byte(armProgram)},
		"programs/arm":      {Data: []byte(armProgram), Mode: 0o755},
		"mac":               {Data: []byte("\xcf\xfa\xed\xfe" + strings.Repeat("\x00", 16))},
		"bsd":               {Data: []byte("\x7fELF\x02\x01\x01\x09" + strings.Repeat("\x00", 10) + "\x3e\x00")},
		"circle/a":          {Data: []byte("a"), Mode: fs.ModeSymlink},
		"root/bin":          {Data: []byte("usr/bin"), Mode: fs.ModeSymlink},
		"project/.outfit/x": {},
		"pipe":              {Mode: fs.ModeNamedPipe},
	}
)

// layered is an image's files, with their content.
type layered struct {
	tree    *layer.Tree
	content map[layer.Origin][]byte
}

func layeredOf(layers ...[]byte) (layered, error) {
	l, entries := layered{content: map[layer.Origin][]byte{}}, make([][]layer.Entry, len(layers))
	var err error
	for n := 0; n < len(layers) && err == nil; n++ {
		entries[n], err = layer.ReadLayer(bytes.NewReader(layers[n]), func(index int, _ layer.Entry, _ int64, content io.Reader) (err error) {
			l.content[layer.Origin{Layer: n, Index: index}], err = io.ReadAll(content)
			return err
		})
	}
	if err == nil {
		l.tree, err = layer.Merge(entries)
	}
	return l, err
}

func (l layered) at(origin layer.Origin) Content {
	return Content{digest.FromBytes(l.content[origin]).String(), func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(l.content[origin])), nil }}
}

// tarOf gives each file its name as its content.
func tarOf(headers ...tar.Header) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, header := range headers {
		if header.Typeflag == 0 && !strings.HasSuffix(header.Name, "/") {
			header.Size = int64(len(header.Name))
		}
		imagetest.Check(archive.WriteHeader(&header))
		imagetest.Must(io.WriteString(archive, header.Name[:header.Size]))
	}
	imagetest.Check(archive.Close())
	return out.Bytes()
}

// listing is a Sink that lists the layers and the configuration that it is given.
type listing struct{ strings.Builder }

func (l *listing) store(mediaType string, fill func(io.Writer) error) (v1.Descriptor, error) {
	var blob bytes.Buffer
	if err := fill(&blob); err != nil {
		return v1.Descriptor{}, err
	}
	described := v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(blob.Bytes()), Size: int64(blob.Len())}
	if config, _, isConfig := strings.Cut(blob.String(), `,"rootfs"`); isConfig {
		l.WriteString(config)
	} else if mediaType == v1.MediaTypeImageLayerGzip {
		archive := tar.NewReader(imagetest.Must(gzip.NewReader(&blob)))
		for h, err := archive.Next(); err == nil; h, err = archive.Next() {
			if h.Typeflag == tar.TypeLink {
				h.Linkname = "=>" + h.Linkname
			}
			fmt.Fprintf(&l.Builder, "%04o %d:%d %d %s [%s%s]%s\n", h.Mode, h.Uid, h.Gid, h.ModTime.Unix(), h.Name, h.Linkname,
				imagetest.Must(io.ReadAll(archive)), h.PAXRecords[layer.CapabilitiesRecord])
		}
		l.WriteString("--\n")
	}
	return described, nil
}

func recipeOf(definition string) spec.Recipe {
	var faults yamldoc.Faults
	project := spec.ParseProject("f", []byte("{outfit: 1, name: p, images: {i: {base: any, "+definition+"}}}"), &faults)
	imagetest.Check(faults.Err())
	return new(project.Images["i"]).Recipe(spec.Variant{}, amd64, &faults)
}

func planned(recipe spec.Recipe, base *layer.Tree, donor layered) (layers []Layer, _ error) {
	planner := NewPlanner(base)
	for _, entry := range recipe.Copy {
		var set FileSet
		var err error
		if entry.File != "" {
			set, err = FromDisk(files, entry.File, omitsNothing)
		} else {
			set, err = FromTree(donor.tree, string(entry.Src), donor.at)
		}
		if err != nil {
			return nil, err
		}
		layer, err := planner.Copy(entry, set)
		if layers = append(layers, layer); err != nil {
			return nil, err
		}
	}
	if len(recipe.Links) == 0 {
		return layers, nil
	}
	links, _, err := planner.Link(recipe.Links)
	return append(layers, links), err
}

func composed(definition string, base *layer.Tree, donor layered) (text string, id digest.Digest, _ error) {
	var out listing
	recipe, building := recipeOf(definition), NewImage(amd64, time.Unix(5, 0))
	layers, err := planned(recipe, base, donor)
	if err != nil {
		return "", "", err
	}
	for _, layer := range layers {
		written, err := layer.Write(out.store, time.Unix(5, 0))
		if err = errors.Join(err, written.Suits(amd64)); err != nil {
			return "", "", err
		}
		building.Add(written, layer.Purpose, nil)
	}
	manifest, err := building.Write(out.store, recipe.Config)
	return out.String(), manifest.Digest, err
}

const plainConfig = `{"created":"1970-01-01T00:00:05Z","architecture":"amd64","os":"linux","config":{}`

// If only the digest changes, the compressor or encoding has, and every user's composed
// images would be deployed again.
func TestTheSameInputsGiveTheSameDigest(t *testing.T) {
	got, id, err := composed(`copy: [{file: tree, dest: /srv/tree, owner: 7, group: 8}, {file: tool, dest: /srv/tree/}, {file: tool, dest: /x, mode: 4750}],
		links: {/bin/t: /x}, config: {entrypoint: [/x], env: {B: 2, A: "${platform:arch}"}, ports: [80, 53/udp], user: "7", workdir: /srv, labels: {k: v}}`, nil, layered{})
	imagetest.Check(err)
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
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if id != "sha256:924e153859e3b9d822bf7c7c908fd8134c08a8af46a6be7b0473a2c5922f687c" {
		t.Errorf("the digest is %s", id)
	}
}

var base = imagetest.Must(layeredOf(tarOf(
	tar.Header{Name: "tmp/", Mode: 0o1777},
	tar.Header{Name: "usr/bin/", Mode: 0o755},
	tar.Header{Name: "usr/bin/dash", Mode: 0o755},
	tar.Header{Name: "usr/bin/sh", Typeflag: tar.TypeSymlink, Linkname: "dash"},
	tar.Header{Name: "bin", Typeflag: tar.TypeSymlink, Linkname: "usr/bin"},
	tar.Header{Name: "home/app/", Mode: 0o700, Uid: 7, Gid: 8},
	tar.Header{Name: "data", Typeflag: tar.TypeSymlink, Linkname: "/../../home/app"},
	tar.Header{Name: "loop", Typeflag: tar.TypeSymlink, Linkname: "loop"},
))).tree

func TestTheBaseStaysIntact(t *testing.T) {
	got, _, err := composed(`copy: [{file: tool, dest: /bin/}, {file: tool, dest: /tmp/x}, {file: tree/a, dest: /data, owner: 1}, {file: tool, dest: /bin/sh}],
		links: {/bin/t: tool}`, base, layered{})
	const want = `0755 0:0 5 usr/ []
0755 0:0 5 usr/bin/ []
0755 0:0 5 usr/bin/tool [#!tool]
--
1777 0:0 5 tmp/ []
0755 0:0 5 tmp/x [#!tool]
--
0755 0:0 5 home/ []
0700 7:8 5 home/app/ []
0644 1:0 5 home/app/one [1]
--
0755 0:0 5 usr/ []
0755 0:0 5 usr/bin/ []
0755 0:0 5 usr/bin/sh [#!tool]
--
0755 0:0 5 usr/ []
0755 0:0 5 usr/bin/ []
0777 0:0 5 usr/bin/t [tool]
--
` + plainConfig
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestALaterCopyKeepsWhatIsThere(t *testing.T) {
	got, _, err := composed(`copy: [{file: tree/a, dest: /srv, owner: 7}, {file: tree/a, dest: /srv}, {file: root, dest: /}]`, base, layered{})
	if want := "--\n0755 7:0 5 srv/ []\n0644 0:0 5 srv/one [1]\n--\n0777 0:0 5 bin [usr/bin]\n--\n"; !strings.Contains(got, want) || err != nil {
		t.Error(err, got)
	}
}

var donor = imagetest.Must(layeredOf(tarOf(
	tar.Header{Name: "opt/v1/", Mode: 0o2750, Gid: 5},
	tar.Header{Name: "opt/v1/ping", Mode: 0o711, Uid: 3, PAXRecords: map[string]string{layer.CapabilitiesRecord: "net_raw"}},
	tar.Header{Name: "opt/v1/also", Typeflag: tar.TypeLink, Linkname: "opt/v1/ping", Mode: 0o711, PAXRecords: map[string]string{layer.CapabilitiesRecord: "net_raw"}},
	tar.Header{Name: "opt/v1/roots", Mode: 0o4755},
	tar.Header{Name: "opt/v1/games", Mode: 0o6755, Uid: 5, Gid: 5},
	tar.Header{Name: "opt/v1/removed", Mode: 0o644},
	tar.Header{Name: "opt/v1/cache/old", Mode: 0o644},
	tar.Header{Name: "opt/v1/out", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"},
	tar.Header{Name: "opt/current", Typeflag: tar.TypeSymlink, Linkname: "v1"},
	tar.Header{Name: "bin/alias", Typeflag: tar.TypeSymlink, Linkname: "../opt/current/roots"},
	tar.Header{Name: "loop", Typeflag: tar.TypeSymlink, Linkname: "loop"},
	tar.Header{Name: "dev/null", Typeflag: tar.TypeChar},
), imagetest.Tar("opt/v1/.wh.removed=", "opt/v1/cache/.wh..wh..opq=", "opt/v1/cache/new=new")))

func TestADonorIsReadAsAContainerWouldSeeIt(t *testing.T) {
	got, _, err := composed(`copy: [{image: d, src: /opt/current, dest: /d}, {image: d, src: bin/alias, dest: /e/}, {image: d, src: /opt/v1/games, dest: /g, owner: 9, group: 9}]`, nil, donor)
	const want = `0750 0:0 5 d/ []
0711 0:0 5 d/also [opt/v1/ping]net_raw
0755 0:0 5 d/cache/ []
0644 0:0 5 d/cache/new [new]
0755 0:0 5 d/games [opt/v1/games]
0777 0:0 5 d/out [/etc/passwd]
0711 0:0 5 d/ping [=>d/also]net_raw
4755 0:0 5 d/roots [opt/v1/roots]
--
0755 0:0 5 e/ []
4755 0:0 5 e/alias [opt/v1/roots]
--
6755 9:9 5 g [opt/v1/games]
--
` + plainConfig
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestWhatCannotBeComposedIsNamed(t *testing.T) {
	for definition, want := range map[string]string{
		"copy: [{file: arm, dest: /x}]":                              "/x is built for arm64, but this platform of the image is linux/amd64",
		"copy: [{file: programs, dest: /x}]":                         "/x/arm is built for arm64",
		"copy: [{file: nothing, dest: /x}]":                          "file does not exist",
		"copy: [{file: mac, dest: /x}]":                              "/x is built for macOS",
		"copy: [{file: project, dest: /x}]":                          "it holds the store",
		"copy: [{file: pipe, dest: /x}]":                             "not a file, folder or link",
		"copy: [{file: tree, dest: /x}, {file: tool, dest: /x}]":     "/x is already a folder",
		"copy: [{file: tree, dest: /x}, {file: tool, dest: /x/b/y}]": "/x/b/y lies under /x/b",
		"copy: [{file: tool, dest: /bin}]":                           "/bin is a link to the folder /usr/bin",
		"copy: [{file: bsd, dest: /x}]":                              "/x is built for FREEBSD",
		"copy: [{file: circle, dest: /x}]":                           "/x/a: " + layer.ErrLinkLoop.Error(),
		"copy: [{file: tree, dest: /bin/sh}]":                        "/bin/sh is already a file",
		"copy: [{file: tool, dest: /loop/x}]":                        "/loop: " + layer.ErrLinkLoop.Error(),
		"copy: [{file: tool, dest: /.wh.x}]":                         "can't be a file's path",
		"copy: [{file: tool, dest: /x}], links: {/x/y: z}":           "lies under /x",
		"links: {/a: b, /b: /a}":                                     "/a: " + layer.ErrLinkLoop.Error(),
		"links: {/usr/bin/dash: sh}":                                 layer.ErrLinkLoop.Error(),
		"copy: [{image: d, src: /opt/v1/removed, dest: /x}]":         "it has no /opt/v1/removed",
		"copy: [{image: d, src: /opt/v1/cache/old, dest: /x}]":       "it has no /opt/v1/cache/old",
		"copy: [{image: d, src: /opt/v1/out, dest: /x}]":             "/opt/v1/out is a link to /etc/passwd, which it doesn't have",
		"copy: [{image: d, src: /loop, dest: /x}]":                   "/loop: " + layer.ErrLinkLoop.Error(),
		"copy: [{image: d, src: /dev, dest: /x}]":                    "/dev/null is not a file, folder or link",
	} {
		if _, _, err := composed(definition, base, donor); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", definition, err, want)
		}
	}
	if _, _, err := composed("copy: [{file: libraries, dest: /x}]", base, donor); err != nil {
		t.Errorf("a library for another platform, among other files: %v", err)
	}
}

func TestLayersHaveOneKeyOnlyIfTheyHaveOneDigest(t *testing.T) {
	digests := map[string]digest.Digest{}
	entries := []string{
		"file: tool, dest: /x", "file: tool, dest: /x, mode: 755", "file: tool, dest: /x, mode: 700", "file: tool, dest: /y", "file: tool, dest: /x, owner: 1",
		"file: tool, dest: /x, group: 1", "file: tree/b, dest: /x", "file: tree/a/one, dest: /x", "file: tool, dest: /tmp/x", "file: tool, dest: /bin/x",
		"image: d, src: /opt/v1/ping, dest: /x", "image: d, src: /opt/v1/also, dest: /x",
	}
	for _, entry := range entries {
		for _, on := range []*layer.Tree{nil, base} {
			for _, modified := range []time.Time{time.Unix(0, 0), time.Unix(1, 0)} {
				layer := imagetest.Must(planned(recipeOf("copy: [{"+entry+"}]"), on, donor))[0]
				key, id := layer.Key(modified), imagetest.Must(layer.Write(new(listing).store, modified)).Descriptor.Digest
				if earlier, seen := digests[key]; seen && earlier != id {
					t.Errorf("%s has the key of another layer", entry)
				}
				digests[key] = id
			}
		}
	}
	// Two entries repeat another, and two differ by base.
	if want := 2 * len(entries); len(digests) != want {
		t.Errorf("there are %d keys, want %d", len(digests), want)
	}
}

func TestAFileThatChangesMidwayIsAnError(t *testing.T) {
	for _, later := range []string{"ab", "abd", "abcd"} {
		changing := fstest.MapFS{"f": {Data: []byte("abc")}}
		layer := imagetest.Must(NewPlanner(nil).Copy(recipeOf("copy: [{file: f, dest: /f}]").Copy[0], imagetest.Must(FromDisk(changing, "f", omitsNothing))))
		changing["f"] = &fstest.MapFile{Data: []byte(later)}
		if _, err := layer.Write(new(listing).store, time.Unix(0, 0)); err == nil || !strings.Contains(err.Error(), "changed while it was being read") {
			t.Errorf("%s: got %v", later, err)
		}
	}
}

func TestAConfigurationOverridesOnlyWhatItStates(t *testing.T) {
	const inherited = `{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers"}, "config": {"User": "base", "Env": ["PATH=/bin", "A=0"], "Entrypoint": ["init"],
		"Cmd": ["serve"], "WorkingDir": "/base", "Labels": {"a": "0", "b": "0"}, "ExposedPorts": {"1/tcp": {}}, "Volumes": {"/v": {}}, "StopSignal": "SIGINT", "Healthcheck": {"Test": ["NONE"]}}}`
	const kept = `"Volumes":{"/v":{}},"WorkingDir":"/base","Labels":{"a":"0","b":"0"},"StopSignal":"SIGINT","Healthcheck":{"Test":["NONE"]}}`
	for stated, want := range map[string]string{
		"{}":                 `{"User":"base","ExposedPorts":{"1/tcp":{}},"Env":["PATH=/bin","A=0"],"Entrypoint":["init"],"Cmd":["serve"],` + kept,
		"{entrypoint: [/x]}": `"Entrypoint":["/x"],` + kept,
		"{entrypoint: []}":   `"A=0"],` + kept,
		"{cmd: [run]}":       `"Entrypoint":["init"],"Cmd":["run"],` + kept,
		"{user: '7', workdir: /w, env: {A: 1}, labels: {a: 1}, ports: [2]}": `{"User":"7","ExposedPorts":{"1/tcp":{},"2/tcp":{}},"Env":["PATH=/bin","A=1"],` +
			`"Entrypoint":["init"],"Cmd":["serve"],"Volumes":{"/v":{}},"WorkingDir":"/w","Labels":{"a":"1","b":"0"},`,
	} {
		var out listing
		building := NewImage(amd64, time.Unix(5, 0))
		imagetest.Check(building.Inherit("base", digest.FromString(""), oci.Manifest{}, []byte(inherited)))
		if imagetest.Must(building.Write(out.store, recipeOf("config: "+stated).Config)); !strings.Contains(out.String(), want) {
			t.Errorf("%s: got %s", stated, &out)
		}
	}
}

func omitsNothing(string) bool { return false }
