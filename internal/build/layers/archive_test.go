package layers

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"encoding/base64"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/ulikunitz/xz"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

type zipped struct {
	name, content string
	// mode is 0 for an entry as Windows writes it.
	mode fs.FileMode
}

func zipOf(entries ...zipped) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, entry := range entries {
		header := &zip.FileHeader{Name: entry.name}
		if entry.mode != 0 {
			header.SetMode(entry.mode)
		}
		imagetest.Must(io.WriteString(imagetest.Must(archive.CreateHeader(header)), entry.content))
	}
	imagetest.Check(archive.Close())
	return out.Bytes()
}

func xzOf(plain []byte) []byte {
	var out bytes.Buffer
	packed := imagetest.Must(xz.NewWriter(&out))
	imagetest.Must(packed.Write(plain))
	imagetest.Check(packed.Close())
	return out.Bytes()
}

func unpacked(archive []byte) (layered, error) {
	var layer bytes.Buffer
	if err := AsLayer(&layer, io.NewSectionReader(bytes.NewReader(archive), 0, int64(len(archive)))); err != nil {
		return layered{}, err
	}
	return layeredOf(layer.Bytes())
}

var (
	releaseTar = imagetest.Tar("./v1/", "./v1/tool=#!tool", "./v1/README=text", "./v1/alias->tool")
	releaseZip = zipOf(zipped{"v1/", "", 0}, zipped{"v1/tool", "#!tool", 0o755}, zipped{"v1/README", "text", 0}, zipped{"v1/alias", "tool", fs.ModeSymlink | 0o777})
	// Go can't write bzip2.
	releaseBzip2 = imagetest.Must(base64.StdEncoding.DecodeString("QlpoOTFBWSZTWbbZN3YAANX/gMmAQABoAP+AJgIQ5mIkn0AIqCAAkglFMp5JoxGgHqbUaD1P1RoIqI0RoBkeoDQGgH7X47GXMWwamnCKjRiUU1" +
		"VXXYBGgnnA00zilgWApAAgmz5tCZIBkEAE5c+vSQJXbWsC7EW7U518tFcH4ESEbHVEbHj1lPvllOAC4hRe3xKKjkqQYPvoJ6dtGRm/Z154AgfxdyRThQkLbZN3YA=="))
)

func TestEveryKindOfArchiveGivesTheSameLayer(t *testing.T) {
	const want = "0755 0:0 5 x/ []\n0644 0:0 5 x/README [text]\n0777 0:0 5 x/alias [tool]\n0755 0:0 5 x/tool [#!tool]\n--\n" + plainConfig
	for kind, archive := range map[string][]byte{
		"tar": releaseTar, "zip": releaseZip, "gzip": imagetest.Gzip(releaseTar).Content, "zstd": imagetest.Zstd(releaseTar).Content, "xz": xzOf(releaseTar), "bzip2": releaseBzip2,
	} {
		got, _, err := composed(`copy: [{url: "https://example.com/a", src: v1, dest: /x}]`, nil, imagetest.Must(unpacked(archive)))
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Error(kind, err, diff)
		}
	}
}

func TestAnArchiveThatIsWrongIsRefusedWithItsEntry(t *testing.T) {
	for want, archive := range map[string][]byte{
		`"../x" reaches outside`:      imagetest.Tar("fine=", "../x="),
		`"a/../../x" reaches outside`: zipOf(zipped{"a/../../x", "", 0o644}),
		`"/etc/x" reaches outside`:    imagetest.Tar("/etc/x="),
		`"..\\x" reaches outside`:     zipOf(zipped{`..\x`, "", 0}),
		`"hard" reaches outside`:      imagetest.Tar("hard=>../x"),
		`"t/up" reaches outside`:      imagetest.Tar("t/up->../../etc"),
		`"t/l/f" reaches outside`:     imagetest.Tar("t/l->/etc", "t/l/f="),
		`"nowhere" can't be`:          imagetest.Tar("nowhere->"),
		`"a/.wh.b" can't be`:          imagetest.Tar("a/.wh.b="),
		`"v1/tool": zip: checksum`:    bytes.Replace(releaseZip, []byte("#!tool"), []byte("#!fool"), 1),
		`"long": unexpected EOF`:      tarOf(tar.Header{Name: "long"})[:514],
		"no zip or tar":               []byte("<html>Not found</html>"),
		"it is no zip or tar":         imagetest.Gzip([]byte("a program")).Content,
	} {
		if _, err := unpacked(archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzArchive(f *testing.F) {
	for _, seed := range [][]byte{releaseTar, releaseZip, releaseBzip2, xzOf(releaseTar), imagetest.Tar("a->../..", "a/b=c", "d=>a/b")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		content, err := unpacked(archive)
		if err != nil {
			return
		}
		layers, _ := planned(recipeOf(`copy: [{url: "https://example.com/a", src: /, dest: /x}]`), nil, content) // it may hold a device
		for _, layer := range layers {
			for _, member := range layer.members {
				if name := member.header.Name; !strings.HasPrefix(name, "x/") || strings.Contains(name+"/", "/../") {
					t.Errorf("%q lies outside the destination", name)
				}
			}
		}
		content.tree.Walk(func(name string, _ *layer.Node) {
			if strings.Contains(name, "/.wh.") {
				t.Errorf("%q would remove a file of the base", name)
			}
		})
	})
}
