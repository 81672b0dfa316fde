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

	"github.com/outfit/outfit/internal/imagetest"
)

var good = v1.Descriptor{Digest: digest.FromString("good"), Size: 4}

func TestOnlyTheDescribedContentIsStored(t *testing.T) {
	swallow := func(r io.Reader) { _, _ = io.Copy(io.Discard, r) } // as a parser that ignores errors would
	for name, content := range map[string]io.Reader{
		"other bytes": strings.NewReader("evil"),
		"too few":     strings.NewReader("goo"),
		"too many":    strings.NewReader("goods"),
		"a break":     io.MultiReader(strings.NewReader("good"), iotest.ErrReader(io.ErrUnexpectedEOF)),
	} {
		folder := Folder(t.TempDir())
		if err := folder.Put(good, content, swallow); err == nil || folder.Has(good) {
			t.Errorf("%s: got %v", name, err)
		}
		if left := imagetest.Must(os.ReadDir(filepath.Join(string(folder), "tmp"))); len(left) > 0 {
			t.Errorf("%s left %v", name, left)
		}
	}
	if err := Folder(t.TempDir()).Put(v1.Descriptor{Digest: "sha256:../../x"}, strings.NewReader(""), nil); err == nil {
		t.Error("a path was taken for a digest")
	}
}

func TestDamageIsFoundEvenByAReaderThatStopsEarly(t *testing.T) {
	folder := Folder(t.TempDir())
	imagetest.Check(folder.Put(good, strings.NewReader("good"), nil))
	imagetest.WriteFile(imagetest.Must(folder.path(good.Digest)), []byte("gooX"))
	if err := folder.Use(good.Digest, func(io.Reader) error { return nil }); !errors.Is(err, ErrMismatch) || folder.Has(good) {
		t.Errorf("got %v, and it is still there: %t", err, folder.Has(good))
	}
}
