package advisory

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// listing is the files of records at one path.
type listing struct {
	files []string
	// collections are the zips and OVAL files inside a folder. Each has an index of its own, so
	// that adding one record beside a whole feed doesn't have the feed read again.
	collections []string
	// stamp changes whenever any of files does.
	stamp string
	// changed is when the last of them did.
	changed time.Time
}

// list follows links, since a folder that was passed over would hide its advisories.
func list(root string) (listing, error) {
	var l listing
	stamp := sha256.New()
	err := walk(root, nil, func(name string, stat *unix.Stat_t) {
		if name != root && isCollection(name) {
			l.collections = append(l.collections, name)
			return
		}
		l.files = append(l.files, name)
		// No program can put ctime back, as cp -p does mtime.
		_, _ = fmt.Fprintf(stamp, "%q %d %d %d %d\n", name, stat.Size, stat.Ino, stat.Mtim.Nano(), stat.Ctim.Nano()) // writing to a hash never fails
		if changed := time.Unix(stat.Ctim.Unix()); changed.After(l.changed) {
			l.changed = changed
		}
	})
	if err != nil {
		return l, fmt.Errorf("reading advisories: %w", err)
	}
	l.stamp = hex.EncodeToString(stamp.Sum(nil))
	return l, nil
}

// waitForClockTick waits out the tick of the file system's clock in which a file last changed.
// An edit within it may leave the stamp as it was, and so must come before the reading.
func (l listing) waitForClockTick() {
	tick := 20 * time.Millisecond
	if l.changed.Nanosecond() == 0 {
		tick = 2 * time.Second
	}
	time.Sleep(min(tick, time.Until(l.changed.Add(tick))))
}

func walk(name string, parents []unix.Stat_t, visit func(string, *unix.Stat_t)) error {
	var stat unix.Stat_t
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Stat(name, &stat)
	}
	switch kind := stat.Mode & unix.S_IFMT; {
	case err != nil:
		return &fs.PathError{Op: "stat", Path: name, Err: err}
	case kind == unix.S_IFDIR:
		return walkFolder(name, stat, parents, visit)
	case len(parents) > 0 && !isRecord(name):
		return nil
	case kind != unix.S_IFREG:
		return fmt.Errorf("%s is neither a file nor a folder", name)
	}
	visit(name, &stat)
	return nil
}

func walkFolder(name string, stat unix.Stat_t, parents []unix.Stat_t, visit func(string, *unix.Stat_t)) error {
	if slices.ContainsFunc(parents, func(parent unix.Stat_t) bool { return parent.Dev == stat.Dev && parent.Ino == stat.Ino }) {
		return nil
	}
	entries, err := os.ReadDir(name)
	parents = append(parents, stat)
	for _, entry := range entries {
		if err == nil && !strings.HasPrefix(entry.Name(), ".") {
			err = walk(filepath.Join(name, entry.Name()), parents, visit)
		}
	}
	return err
}

func isZip(name string) bool { return strings.EqualFold(path.Ext(name), ".zip") }

// isCollection reports whether a file holds many records.
func isCollection(name string) bool { return isZip(name) || isOVAL(name) }

// isRecord takes in the other forms that records are kept in, so that they are refused
// rather than passed over.
func isRecord(name string) bool {
	forms := []string{".json", ".yaml", ".yml", ".jsonl", ".ndjson", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z"}
	known := slices.Contains(forms, strings.ToLower(path.Ext(name))) || hasOracleName(name)
	return known && !strings.HasPrefix(path.Base(name), ".")
}
