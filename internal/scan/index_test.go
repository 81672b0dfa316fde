package scan

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestEveryCompressionGivesTheSameIndex(t *testing.T) {
	entries := []string{debian, status + one, pythonPath + pythonX}
	archive, want := imagetest.Tar(entries...), indexOf(t, entries...)
	for _, layer := range []imagetest.Layer{imagetest.Gzip(archive), imagetest.Zstd(archive)} {
		got, err := IndexLayer(t.Context(), bytes.NewReader(layer.Content), nil)
		if diff := cmp.Diff(want, got); diff != "" || len(want.Files) != len(entries) {
			t.Errorf("%s: %v\n%s", layer.MediaType, err, diff)
		}
	}
}

func TestATemporaryFileThatFailsIsAnErrorAndNoIndex(t *testing.T) {
	large, path := strings.Repeat("x", largestInMemory), filepath.Join(t.TempDir(), "scratch")
	for how, scratch := range map[string]func() (*os.File, error){
		"can't be made":    func() (*os.File, error) { return os.Create(filepath.Join(path, "missing", "x")) },
		"can't be written": func() (*os.File, error) { return os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600) },
		"can't be read":    func() (*os.File, error) { return os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600) },
	} {
		for _, entry := range []string{"tool=\x7fELF" + large, "a.war=" + zipOf(zip.Deflate, "a.jar="+zipOf(zip.Store, "x="+large))} {
			index, err := IndexLayer(t.Context(), bytes.NewReader(imagetest.Tar(entry)), scratch)
			if _, isItsOwn := errors.AsType[*fs.PathError](err); !isItsOwn || index != nil {
				t.Errorf("%.5s with one that %s: got %v", entry, how, err)
			}
		}
	}
}

func TestALayerCutInsideAFileIsAnError(t *testing.T) {
	for _, name := range []string{status, "a.jar=", "tool=\x7fELF", "other="} {
		archive := imagetest.Tar(name + strings.Repeat("x", 999))
		for _, end := range []int{514, 1000} {
			if _, err := IndexLayer(t.Context(), bytes.NewReader(archive[:end]), nil); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%q cut at %d: got %v", name, end, err)
			}
		}
	}
}

func TestACancelledRunGivesNoIndex(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := IndexLayer(ctx, bytes.NewReader(imagetest.Tar("folder/")), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestListsPastTheLimitAreAnError(t *testing.T) {
	for _, entry := range []string{status + one + "\n" + one, "var/lib/dpkg/info/a.md5sums=0  bin/a\n0  bin/b\n"} {
		x := newIndexer(t.Context(), nil)
		x.budget = 2 * listingBytes
		if _, err := x.index(bytes.NewReader(imagetest.Tar(entry))); !errors.Is(err, errTooManyPackages) {
			t.Errorf("%.20s: got %v", entry, err)
		}
	}
}

type panicking struct{}

func (panicking) ReadAt([]byte, int64) (int, error) { panic("a bug") }

func TestAReaderThatPanicsIsAProblemOfItsFile(t *testing.T) {
	err := newIndexer(t.Context(), nil).parse(&Content{Format: Dpkg}, layer.Entry{Path: dpkgStatus}, io.NewSectionReader(panicking{}, 0, 1))
	if err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("got %v", err)
	}
}

// fuzzFiles reads each input as every one of the named files, without the guard against panics.
func fuzzFiles(f *testing.F, names []string, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		x := newIndexer(t.Context(), scratchIn(t))
		defer x.close()
		for _, name := range names {
			content := &Content{Format: formatOf(name)}
			if content.Format == "" {
				content.Format = Executable
				skippableSpans(data)
			}
			_ = x.parseUnguarded(content, layer.Entry{Path: name, Mode: 0o755}, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
			for _, p := range content.Packages {
				if p.Kind == "" || p.Source == "" || p.Version == "" {
					t.Errorf("%s gave %+v", name, p)
				}
			}
			if ecosystem, err := content.Release.ecosystem(content.Release.distribution().kind); (ecosystem == "") == (err == nil) && content.Release.distribution().kind != "" {
				t.Errorf("%+v gave %q and %v", content.Release, ecosystem, err)
			}
		}
	})
}

func FuzzDatabases(f *testing.F) {
	fuzzFiles(f, []string{dpkgStatus, apkDatabases[0], rpmManifest, "/etc/os-release", "/var/lib/dpkg/info/a.md5sums"},
		one, apkDB+"F:a\nR:b\nZ:Q1AAAA\n", manifestRow, "ID=alpine\nVERSION_ID=3", "0  bin/a")
}

func FuzzMetadata(f *testing.F) {
	fuzzFiles(f, []string{"/a.egg-info", "/package.json", "/META-INF/maven/pom.properties"},
		pythonX, `{"name": "a", "version": "1"}`, "groupId=g\nartifactId=a\nversion=1")
}

func FuzzArchives(f *testing.F) {
	fuzzFiles(f, []string{"/a-1.0.jar", "/a.jar", "/a.egg", "/.yarn/cache/a.zip"}, nested(zip.Store, 1), nested(zip.Deflate, 2),
		zipOf(zip.Store, jarManifest+"=Bundle-Version: 1", "a/b/C.class=", "EGG-INFO/PKG-INFO="+pythonX, packageJSON("node_modules/a", "a")))
}

func FuzzExecutables(f *testing.F) {
	fuzzFiles(f, []string{"/tool"}, elfWith(0, false, auditSection, deflated(audit)), elfWith(8, true, goSections[0], buildInfoMarker+"\x08\x02"+strings.Repeat("\x00", 16)+"\x06go1.22\x00"), elfWith(0, false, commentSection, rustMarker))
}
