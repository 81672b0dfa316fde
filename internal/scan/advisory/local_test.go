package advisory

import (
	"archive/zip"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestRecordsAreFoundInFoldersZipsAndBehindLinks(t *testing.T) {
	folder, elsewhere := t.TempDir(), t.TempDir()
	wide := imagetest.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(record("D", 1, "Go")))
	imagetest.WriteFile(filepath.Join(folder, "deep/a.JSON"), append([]byte("\uFEFF"), record("A", 1, "Go")...))
	imagetest.WriteFile(filepath.Join(folder, "Go/all.zip"), zipOf(record("B", 1, "Go"), wide))
	imagetest.WriteFile(filepath.Join(folder, "README.md"), []byte("not a record"))
	imagetest.WriteFile(filepath.Join(folder, ".git/x.json"), []byte("nor this"))
	imagetest.WriteFile(filepath.Join(elsewhere, "c.json"), record("C", 1, "Go"))
	imagetest.Check(os.Symlink(elsewhere, filepath.Join(folder, "linked")))
	imagetest.Check(os.Symlink(folder, filepath.Join(elsewhere, "loop")))
	s := newSite(t)
	s.wantFlaws(s.run(folder), "Go", "A B C D")
}

func TestOneFileThatCannotBeReadFailsTheWhole(t *testing.T) {
	s, whole := newSite(t), zipOf(record("B", 1, "Go"))
	for name, content := range map[string][]byte{
		"cut.zip": whole[:len(whole)/2], "bad.zip": zipOf([]byte("{")), "empty.json": nil, "joined.zip": slices.Concat(whole, whole),
		"nested.zip": zipNamed("%d.zip", zip.Store, whole), "a.json.gz": imagetest.Gzip(record("C", 1, "Go")).Content,
		"GO-1.yaml": []byte("id: GO-1"), "huge.zip": zipOf(make([]byte, maxRecordBytes+1)), "pipe.json": nil,
	} {
		folder := filepath.Dir(s.file("a.json", record("A", 1, "Go")))
		s.wantFlaws(s.run(folder), "Go", "A")
		if name == "pipe.json" {
			imagetest.Check(syscall.Mkfifo(filepath.Join(folder, name), 0o600))
		} else {
			imagetest.WriteFile(filepath.Join(folder, name), content)
		}
		s.wantFailure(s.run(folder), "Go", name)
	}
	s.wantFailure(s.run(s.file("wide.json", []byte("{\x00}\x00"))), "Go", "UTF-16 with no byte-order mark")
	s.wantFailure(s.run(filepath.Join(t.TempDir(), "gone")), "Go", "reading advisories", "gone")
}

func TestARecordBesideAZipDoesNotHaveTheZipReadAgain(t *testing.T) {
	s := newSite(t)
	feed := s.file("all.zip", zipOf(record("A", 1, "Go")))
	folder := filepath.Dir(feed)
	s.wantStatus(imagetest.Must(s.run(folder).Status(t.Context())), "Go "+feed+" 1 27-01-01 true")
	imagetest.WriteFile(filepath.Join(folder, "b.json"), record("B", 1, "Go"))
	s.wantStatus(imagetest.Must(s.run(folder).Update(t.Context(), nil)), "Go "+folder+" 1 27-01-01 true", "Go "+feed+" 1 27-01-01 false")
	s.wantFlaws(s.run(folder), "Go", "A B")
	imagetest.Check(os.Remove(feed))
	s.wantFlaws(s.run(folder), "Go", "B")
}

func TestALocalSourceIsIndexedAgainOnlyWhenItChanges(t *testing.T) {
	s := newSite(t)
	file := s.file("a.json", record("A", 1, "Go"))
	folder, info := filepath.Dir(file), imagetest.Must(os.Stat(file))
	l := s.run(folder)
	s.wantStatus(imagetest.Must(l.Status(t.Context())), "Go "+folder+" 1 27-01-01 true")
	s.wantStatus(imagetest.Must(s.run(folder).Update(t.Context(), nil)), "Go "+folder+" 1 27-01-01 false")
	for _, id := range []string{"B", "C", "D", "E"} { // the same size, inode and mtime
		imagetest.WriteFile(file, record(id, 1, "Go"))
		imagetest.Check(os.Chtimes(file, info.ModTime(), info.ModTime()))
		l.Recheck()
		s.wantFlaws(l, "Go", id)
	}
	imagetest.Check(os.Remove(file))
	s.wantFlaws(l, "Go", "E")
	if l.Recheck(); !s.database(l, "Go").Empty() {
		t.Error("a removed record still counts")
	}
}

func TestSourcesThatAreNoLongerConfiguredAreIgnoredAndThenRemoved(t *testing.T) {
	s := newSite(t)
	s.serve(goFeed, record("A", 1, "Go"))
	kept := s.file("b.json", record("B", 1, "Go"))
	s.imports(s.file("c.json", record("C", 1, "Go")))
	s.wantFlaws(s.run(s.server.URL, kept, s.file("d.json", record("D", 1, "Go"))), "Go", "A B C D")
	s.wantFlaws(s.run(kept), "Go", "B C")
	imagetest.Must(s.run(kept).Update(t.Context(), nil))
	want := []string{"imports.index", nameOf("local", kept) + indexSuffix, "lock"}
	if got := slices.Sorted(maps.Keys(s.contents())); !slices.Equal(got, want) {
		t.Errorf("the folder holds %v, want %v", got, want)
	}
}

func TestTheFolderIsPreparedOnlyForAWrite(t *testing.T) {
	s := newSite(t)
	refuse := func() error { return errors.New("not now") }
	s.wantStatus(imagetest.Must(s.runWith(Options{DefaultFeed: true, Prepare: refuse}).Status(t.Context())))
	s.wantFailure(s.runWith(Options{Sources: []string{t.TempDir()}, Prepare: refuse}), "Go", "not now")
	if _, err := os.Stat(s.folder); err == nil {
		t.Error("the folder was made")
	}
}

func TestANewerImportReplacesAnOlderCopyWhereverThatIs(t *testing.T) {
	s := newSite(t)
	all := s.file("all.zip", zipOf(record("A", 2, "Go"), record("B", 2, "Go"), record("C", 2, "npm")))
	s.imports(all)
	size := len(s.contents()["imports.index"])
	s.wantStatus(s.imports(all), "Go imports 2 27-01-02 true", "npm imports 1 27-01-02 true")
	// The order of records varies, and with it the size by a few bytes. One more record adds over a hundred.
	if again := len(s.contents()["imports.index"]); again > size+20 {
		t.Errorf("the same import took the index from %d bytes to %d", size, again)
	}
	s.imports(s.file("a.json", withdrawn("A", 3)), s.file("b.json", withdrawn("B", 1)), s.file("c.json", withdrawn("C", 3)))
	s.wantFlaws(s.run(), "Go", "B")
	s.wantFlaws(s.run(all), "Go", "B")
	s.wantStatus(s.imports(all), "Go imports 1 27-01-02 true")
	if s.database(s.run(), "npm").Covers("npm") {
		t.Error("withdrawn records cover their ecosystem")
	}
	s.wantFlaws(s.run(s.file("a.json", record("A", 4, "Go"))), "Go", "A B")
}

func TestAnImportIsAllOrNothing(t *testing.T) {
	s := newSite(t)
	s.imports(s.file("a.json", record("A", 1, "Go")))
	before, good := s.contents(), s.file("b.json", record("B", 1, "Go"))
	for _, paths := range [][]string{{good, s.file("bad.json", []byte("{"))}, {good, t.TempDir()}, {good, good + ".gone"}, {s.file("empty.zip", zipOf())}} {
		_, err := s.run().Import(t.Context(), paths)
		s.wantError(err, "nothing was imported", paths[len(paths)-1])
	}
	if !maps.Equal(s.contents(), before) {
		t.Error("the folder changed")
	}
}

func TestPublishedRecordsAreAllTaken(t *testing.T) {
	published := imagetest.Must(filepath.Abs("../../../../shared/data/osv"))
	if _, err := os.Stat(published); err != nil {
		t.Skip("this extra test needs published records, which aren't part of the repository")
	}
	s := newSite(t)
	db := s.database(s.run(published))
	for _, c := range [][4]string{{"Go", "stdlib", "1.20.0", "CVE-2023-39325"}, {"Debian:12", "openssl", "3.0.11-1~deb12u2", "CVE-2024-0727"}} {
		flaws, err := db.Find(osv.Query{Ecosystem: c[0], Name: c[1], Version: c[2]})
		found := false
		for _, flaw := range flaws {
			found = found || flaw.ID == c[3]
		}
		if !found || err != nil || !db.Covers(c[0]) {
			t.Errorf("%v: got %v, %v", c, flaws, err)
		}
	}
}
