package advisory

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/imagetest"
)

func record(id string) []byte { return imagetest.Advisory(id, "Go", "p", "2.0.0", "high") }

func zipOf(name string, content []byte) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	imagetest.Must(imagetest.Must(archive.Create(name)).Write(content))
	imagetest.Check(archive.Close())
	return out.Bytes()
}

func TestRecordsAreFoundInFoldersZipsAndBehindLinks(t *testing.T) {
	folder, elsewhere := t.TempDir(), t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, "deep/a.JSON"), append([]byte("\uFEFF"), record("A")...))
	imagetest.WriteFile(filepath.Join(folder, "Go/all.zip"), zipOf("x/b.json", record("B")))
	imagetest.WriteFile(filepath.Join(folder, "README.md"), []byte("not a record"))
	imagetest.WriteFile(filepath.Join(folder, ".git/x.json"), []byte("nor this"))
	imagetest.WriteFile(filepath.Join(elsewhere, "c.json"), record("C"))
	imagetest.Check(os.Symlink(elsewhere, filepath.Join(folder, "linked")))
	imagetest.Check(os.Symlink(folder, filepath.Join(elsewhere, "loop")))
	if flaws := imagetest.Must(imagetest.Must(At([]string{folder}).Load(time.Now())).Match("Go", "p", "1.0.0")); len(flaws) != 3 {
		t.Errorf("found %v", flaws)
	}
}

func TestOneFileThatCannotBeReadFailsTheWhole(t *testing.T) {
	whole := zipOf("b.json", record("B"))
	for name, content := range map[string][]byte{"cut.zip": whole[:len(whole)/2], "bad.zip": zipOf("b.json", []byte("{")), "empty.json": nil, "nested.zip": zipOf("inner.zip", whole), "a.json.gz": imagetest.Gzip(record("C")).Content, "GO-1.yaml": []byte("id: GO-1")} {
		folder := t.TempDir()
		imagetest.WriteFile(filepath.Join(folder, "a.json"), record("A"))
		imagetest.WriteFile(filepath.Join(folder, name), content)
		if _, err := At([]string{folder}).Load(time.Now()); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
