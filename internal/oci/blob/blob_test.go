package blob

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var good = v1.Descriptor{Digest: digest.FromString("good"), Size: 4}

func badContent() map[string]io.Reader {
	return map[string]io.Reader{
		"other bytes": strings.NewReader("evil"),
		"too few":     strings.NewReader("goo"),
		"too many":    strings.NewReader("goods"),
		"a break":     io.MultiReader(strings.NewReader("good"), iotest.ErrReader(io.ErrUnexpectedEOF)),
	}
}

func TestNobodyWhoFollowsAWrongBlobGetsAllOfIt(t *testing.T) {
	for name, content := range badContent() {
		folder := Folder(t.TempDir())
		download := imagetest.Must(folder.Receive(t.Context(), good, io.NopCloser(iotest.OneByteReader(content)), io.Discard))
		if read, err := io.ReadAll(download.Reader()); err == nil || len(read) >= 4 {
			t.Errorf("%s: read %q, %v", name, read, err)
		}
		if err := download.Keep(); err == nil || folder.Has(good) {
			t.Errorf("%s was kept: %v", name, err)
		}
		imagetest.Check(download.Close())
		if left := imagetest.Must(os.ReadDir(filepath.Join(string(folder), "tmp"))); len(left) > 0 {
			t.Errorf("%s left %v", name, left)
		}
	}
}

func TestADownloadIsReadWhileItArrivesAndAgainAfterwards(t *testing.T) {
	folder := Folder(t.TempDir())
	content, sender := io.Pipe()
	download := imagetest.Must(folder.Receive(t.Context(), good, content, io.Discard))
	defer download.Close()
	early, start := download.Reader(), make([]byte, 2)
	imagetest.Must(sender.Write([]byte("go")))
	imagetest.Must(io.ReadFull(early, start))
	imagetest.Must(sender.Write([]byte("od")))
	imagetest.Check(errors.Join(sender.Close(), download.Keep()))
	if got := string(start) + string(imagetest.Must(io.ReadAll(io.MultiReader(early, download.Reader())))); got != "goodgood" || !folder.Has(good) {
		t.Errorf("read %q, and it is stored: %t", got, folder.Has(good))
	}
}

func TestOnlyTheDescribedContentIsStored(t *testing.T) {
	for name, content := range badContent() {
		folder := Folder(t.TempDir())
		if err := folder.Put(good, content); err == nil || folder.Has(good) {
			t.Errorf("%s: got %v", name, err)
		}
		if left := imagetest.Must(os.ReadDir(filepath.Join(string(folder), "tmp"))); len(left) > 0 {
			t.Errorf("%s left %v", name, left)
		}
	}
	if err := Folder(t.TempDir()).Put(v1.Descriptor{Digest: "sha256:../../x"}, strings.NewReader("")); err == nil {
		t.Error("a path was taken for a digest")
	}
}

func TestDamageIsFoundEvenByAReaderThatStopsEarly(t *testing.T) {
	folder := Folder(t.TempDir())
	imagetest.Check(folder.Put(good, strings.NewReader("good")))
	imagetest.WriteFile(imagetest.Must(folder.path(good.Digest)), []byte("gooX"))
	if err := folder.Use(good.Digest, func(io.Reader) error { return nil }); !errors.Is(err, ErrMismatch) || folder.Has(good) {
		t.Errorf("got %v, and it is still there: %t", err, folder.Has(good))
	}
}
