// Package advisory loads OSV records from folders, zips and single files.
package advisory

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/osv"
)

const maxRecordBytes = 64 << 20

var errNone = errors.New("no advisories are configured; download OSV's all.zip for each ecosystem from " +
	"https://osv-vulnerabilities.storage.googleapis.com/<Ecosystem>/all.zip and name their folder in gate.advisories")

// Sources are a project's advisories.
type Sources struct {
	paths []string

	mu     sync.Mutex
	loaded []file
	db     *osv.Database
}

type file struct {
	path     string
	size     int64
	modified int64
}

// At returns the advisories in the given folders and files. It reads nothing yet.
func At(paths []string) *Sources { return &Sources{paths: paths} }

// Load returns the records as they are now. It reads them again only if a file has
// changed. One record that can't be read fails the whole, as it might be the one
// that matters.
func (s *Sources) Load(now time.Time) (*osv.Database, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.paths) == 0 {
		return nil, errNone
	}
	var files []file
	for _, root := range s.paths {
		if err := list(root, true, nil, &files); err != nil {
			return nil, fmt.Errorf("reading advisories: %w", err)
		}
	}
	if s.db != nil && slices.Equal(files, s.loaded) {
		return s.db, nil
	}
	db := osv.NewDatabase()
	for _, f := range files {
		if err := read(f.path, func(record *osv.Record) { db.Add(record, now) }); err != nil {
			return nil, fmt.Errorf("the advisory %s can't be read as OSV's JSON: %w; repair or remove it", f.path, err)
		}
	}
	s.db, s.loaded = db, files
	return db, nil
}

// list follows links, since a folder that was passed over would hide its advisories.
func list(name string, named bool, parents []fs.FileInfo, files *[]file) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		if named || isRecord(name) {
			*files = append(*files, file{name, info.Size(), info.ModTime().UnixNano()})
		}
		return nil
	}
	if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		return nil
	}
	entries, err := os.ReadDir(name)
	for _, entry := range entries {
		if err == nil && !strings.HasPrefix(entry.Name(), ".") {
			err = list(filepath.Join(name, entry.Name()), false, append(parents, info), files)
		}
	}
	return err
}

func isZip(name string) bool { return strings.EqualFold(path.Ext(name), ".zip") }

// isRecord takes in the other forms that records are kept in, so that they are refused
// rather than passed over.
func isRecord(name string) bool {
	forms := []string{".json", ".yaml", ".yml", ".jsonl", ".ndjson", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z"}
	return slices.Contains(forms, strings.ToLower(path.Ext(name))) && !strings.HasPrefix(path.Base(name), ".")
}

func read(name string, add func(*osv.Record)) error {
	if !isZip(name) {
		return readRecord(func() (io.ReadCloser, error) { return os.Open(name) }, add)
	}
	archive, err := zip.OpenReader(name)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, member := range archive.File {
		if !isRecord(member.Name) || member.FileInfo().IsDir() {
			continue
		}
		if err := readRecord(member.Open, add); err != nil {
			return fmt.Errorf("%s: %w", member.Name, err)
		}
	}
	return nil
}

func readRecord(open func() (io.ReadCloser, error), add func(*osv.Record)) error {
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	data, err := io.ReadAll(io.LimitReader(content, maxRecordBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxRecordBytes {
		return errors.New("it is larger than the limit of 64 MiB")
	}
	record, err := osv.ParseRecord(document.UTF8(data))
	if err == nil {
		add(record)
	}
	return err
}
