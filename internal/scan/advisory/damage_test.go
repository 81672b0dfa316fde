package advisory

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// TestMain also plays a process with an environment and limits of its own.
func TestMain(m *testing.M) {
	folder := os.Getenv("CHILD_FOLDER")
	if folder == "" {
		os.Exit(m.Run())
	}
	var limit uint64
	if _, err := fmt.Sscan(os.Getenv("CHILD_FILE_LIMIT"), &limit); err == nil {
		imagetest.Check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: limit}))
	}
	child(folder, os.Getenv("CHILD_SOURCE"), os.Getenv("CHILD_IMPORT"))
}

func child(folder, source, imported string) {
	l := Open(Options{Folder: folder, Sources: []string{source}, Now: func() time.Time { return day(20) }})
	_, err := l.Update(context.Background(), []string{"Go"})
	fmt.Println("updated:", err)
	if imported != "" {
		_, err = l.Import(context.Background(), []string{imported})
		fmt.Println("imported:", err)
	}
}

func (s *site) inChild(source string, environment ...string) string {
	cmd := exec.CommandContext(s.Context(), imagetest.Must(os.Executable()))
	cmd.Env = append(append(os.Environ(), "CHILD_FOLDER="+s.folder, "CHILD_SOURCE="+source), environment...)
	return string(imagetest.Must(cmd.CombinedOutput()))
}

func TestAFullDiskDamagesNothing(t *testing.T) {
	s := newSite(t)
	s.serve(goFeed, record("A", 1, "Go"))
	s.imports(s.file("b.json", record("B", 1, "Go")))
	s.database(s.run(s.server.URL), "Go")
	before := s.contents()

	// Its index is far larger than its zip, so the disk fills in the download or after it.
	large := zipOf(with(`"aliases": ["`+strings.Repeat("x", 100_000)+`"]`, record("C", 2, "Go")))
	s.handle(goFeed, serving(large, time.Time{}))
	for _, limit := range []string{"100", "50000"} {
		output := s.inChild(s.server.URL, "CHILD_FILE_LIMIT="+limit, "CHILD_IMPORT="+s.file("all.zip", large))
		if strings.Count(output, "file too large") != 2 || strings.Contains(output, "OSV's JSON") || !maps.Equal(s.contents(), before) {
			t.Errorf("with room for %s bytes: %s", limit, output)
		}
	}
	s.wantFlaws(s.run(s.server.URL), "Go", "A B")
}

func TestWhatAKilledWriterLeftIsRemoved(t *testing.T) {
	s := newSite(t)
	imagetest.WriteFile(filepath.Join(s.folder, atomicfile.TempPrefix+"1"), []byte("half"))
	s.imports(s.file("a.json", record("A", 1, "Go")))
	if _, left := s.contents()[atomicfile.TempPrefix+"1"]; left {
		t.Error("it is still there")
	}
}

func (s *site) change(edit func([]byte) []byte) {
	path := s.indexFiles()[0]
	imagetest.WriteFile(path, edit(imagetest.Must(os.ReadFile(path))))
}

func inARecord(data []byte) []byte {
	return bytes.Replace(data, []byte("ECOSYSTEM"), []byte("ecosystem"), 1)
}
func cutShort(data []byte) []byte { return data[:len(data)-1] }

// resealed corrects the checksums of an index's frames.
func resealed(data []byte) []byte {
	for offset := bytes.IndexByte(data, '\n') + 1; offset < len(data); {
		end := offset + 8 + int(binary.BigEndian.Uint32(data[offset+4:]))
		binary.BigEndian.PutUint32(data[offset:], crc32.ChecksumIEEE(append(binary.AppendVarint(nil, int64(offset)), data[offset+4:end]...)))
		offset = end
	}
	return data
}

func TestADamagedIndexFailsAndIsThenMadeAgain(t *testing.T) {
	for _, remote := range []bool{false, true} {
		s := newSite(t)
		source := s.file("a.json", record("A", 1, "Go"))
		if s.serve(goFeed, record("A", 1, "Go")); remote {
			source = s.server.URL
		}
		s.wantFlaws(s.run(source), "Go", "A")

		s.change(inARecord)
		db := s.database(s.run(source), "Go")
		_, err := db.Find(osv.Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"})
		s.wantError(err, "damaged")
		s.wantError(db.Err(), "damaged", s.folder, "run the command again")
		s.wantFlaws(s.run(source), "Go", "A")

		s.change(cutShort)
		s.wantFlaws(s.run(source), "Go", "A")

		s.change(inARecord)
		imagetest.Must(s.run(source).Update(t.Context(), nil))
		s.wantFlaws(s.run(source), "Go", "A")
	}
}

func TestDamagedImportsFailUntilTheyAreRemoved(t *testing.T) {
	s := newSite(t)
	file := s.file("a.json", record("A", 1, "Go"))
	s.imports(file)
	s.change(inARecord)
	_, updateErr := s.run().Update(t.Context(), nil)
	_, importErr := s.run().Import(t.Context(), []string{file})
	_, matchErr := s.database(s.run(), "Go").Find(osv.Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"})
	for _, err := range []error{updateErr, importErr, matchErr} {
		s.wantError(err, "imports.index", "remove it")
	}
	s.change(cutShort)
	for range 2 {
		s.wantFailure(s.run(file), "Go", "imports.index", "remove it")
	}
}

func TestAnIndexFromANewerOutfitIsRefusedUntouched(t *testing.T) {
	for _, imported := range []bool{false, true} {
		s := newSite(t)
		file := s.file("a.json", record("A", 1, "Go"))
		l := s.run(file)
		write := func() ([]Status, error) { return l.Update(t.Context(), nil) }
		if imported {
			l, write = s.run(), func() ([]Status, error) { return l.Import(t.Context(), []string{file}) }
		}
		imagetest.Must(write())
		s.change(func(data []byte) []byte {
			data[bytes.IndexByte(data, '\n')+16]++
			return resealed(append(data, make([]byte, 8)...))
		})
		before := s.contents()
		s.wantFailure(l, "Go", "upgrade Outfit")
		_, err := write()
		if s.wantError(err, "upgrade Outfit"); !maps.Equal(s.contents(), before) {
			t.Error("the folder changed")
		}
	}
}

func TestIndexesAreMadeAgainWhenKeysAreSpelledOtherwise(t *testing.T) {
	for _, imported := range []bool{false, true} {
		s := newSite(t)
		sources := []string{s.file("a.json", record("A", 1, "Go"))}
		if imported {
			s.imports(sources...)
			sources = nil
		}
		s.database(s.run(sources...))
		s.change(func(data []byte) []byte {
			return resealed(bytes.Replace(data, []byte("go\x00A_b"), []byte("GO\x00A_b"), 1))
		})
		before := s.contents()
		if s.wantFlaws(s.run(sources...), "Go", "A"); maps.Equal(s.contents(), before) {
			t.Error("the old index was used")
		}
	}
}
