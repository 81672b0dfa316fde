package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// merged takes layers split by "|".
func merged(layers string) (*Tree, error) {
	var entries [][]Entry
	for layer := range strings.SplitSeq(layers, "|") {
		entries = append(entries, imagetest.Must(ReadLayer(bytes.NewReader(imagetest.Tar(strings.Fields(layer)...)), nil)))
	}
	return Merge(entries)
}

func TestTheFinalFileSystem(t *testing.T) {
	// Each file is listed with the layer and entry that hold its content.
	for layers, want := range map[string]string{
		"a b | a":                            "/a:1.0 /b:0.1",
		"./a /b c/../d":                      "/a:0.0 /b:0.1 /d:0.2",
		"a d/x | .wh.a .wh.d":                "",
		"a | a .wh.a":                        "/a:1.0",
		"d/old e/old | d/new d/.wh..wh..opq": "/d/new:1.0 /e/old:0.1",
		"d/x | d/":                           "/d/x:0.0",
		"d/x | d":                            "/d:1.0",
		"d/x | d | d/":                       "",
		"a b=>a | .wh.a":                     "/b:0.0",
		"a b=>a | a":                         "/a:1.0 /b:0.0",
		"real/x l->real | l/.wh.x":           "/real/x:0.0",
		"real/ l->real l/x":                  "/real/x:0.2",
		"real/x l->real | l/x":               "/l/x:1.0 /real/x:0.0",
		"l->../../etc l/x":                   "/etc/x:0.1",
	} {
		var files []string
		imagetest.Must(merged(layers)).Walk(func(path string, node *Node) {
			if node.Kind == File {
				files = append(files, fmt.Sprintf("%s:%d.%d", path, node.Origin.Layer, node.Origin.Index))
			}
		})
		if got := strings.Join(files, " "); got != want {
			t.Errorf("%s: got %s, want %s", layers, got, want)
		}
	}
}

func TestLinksResolveWithinTheImage(t *testing.T) {
	tree := imagetest.Must(merged("usr/lib/x lib->usr/lib etc/a->../../../lib/x etc/b->/lib/../lib/x loop->loop"))
	for _, path := range []string{"/lib/x", "/etc/a", "/etc/b"} {
		if node, err := tree.Resolve(path); err != nil || node.Origin != (Origin{0, 0}) {
			t.Errorf("%s: got %+v, %v", path, node, err)
		}
	}
	if _, err := tree.Resolve("/loop"); !errors.Is(err, ErrLinkLoop) {
		t.Errorf("a loop gave %v", err)
	}
	if _, err := merged("a=>missing"); err == nil {
		t.Error("a hard link to nothing was taken")
	}
}

func TestEveryCompressionIsReadAndDamageIsAnError(t *testing.T) {
	archive := imagetest.Tar("a=" + strings.Repeat("content", 999))
	for _, layer := range []imagetest.Layer{imagetest.Plain(archive), imagetest.Gzip(archive), imagetest.Zstd(archive)} {
		if entries, err := ReadLayer(bytes.NewReader(layer.Content), nil); len(entries) != 1 || err != nil {
			t.Errorf("%s: got %v, %v", layer.MediaType, entries, err)
		}
		if _, err := ReadLayer(bytes.NewReader(layer.Content[:len(layer.Content)/2]), nil); err == nil {
			t.Errorf("half of a %s was taken", layer.MediaType)
		}
	}
}

func TestALayerPastTheLimitIsRefusedFromItsHeader(t *testing.T) {
	var header bytes.Buffer
	imagetest.Check(tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "huge", Size: MaxBytes + 1}))
	if _, err := ReadLayer(&header, nil); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
	if _, err := io.ReadAll(&bounded{io.NopCloser(strings.NewReader("abc")), 2}); !errors.Is(err, errTooLarge) {
		t.Errorf("a stream past its bound gave %v", err)
	}
}

func FuzzLayers(f *testing.F) {
	f.Add(imagetest.Tar("d/a", "l->d", "h=>d/a"), imagetest.Tar("l/.wh.a", "d/.wh..wh..opq", "l/b"))
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		first, _ := ReadLayer(bytes.NewReader(lower), nil)
		second, _ := ReadLayer(bytes.NewReader(upper), nil)
		tree, err := Merge([][]Entry{first, second})
		if err != nil {
			return
		}
		tree.Walk(func(path string, node *Node) {
			if found, err := tree.Resolve(path); node.Kind != Symlink && (err != nil || found != node) {
				t.Errorf("%q is listed but resolves to %v, %v", path, found, err)
			}
		})
	})
}
