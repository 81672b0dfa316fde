package advisory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"weak"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/scan/osv"
)

// The files of a source. Readers take no lock, as each file that they read is replaced whole.
const (
	indexSuffix = ".index"
	// checkedSuffix is for the time at which a feed was last found to be current.
	checkedSuffix = ".checked"
	// confirmedSuffix is for the date that a feed's mirror vouches for.
	confirmedSuffix = ".confirmed"
	// partialSuffix and resumeSuffix are for a download that isn't indexed yet.
	partialSuffix = ".partial"
	resumeSuffix  = ".resume"
)

func (l *Library) path(s source, suffix string) string {
	return filepath.Join(l.options.Folder, s.name+suffix)
}

// stored returns the source's index as it is on disk, and reports whether there is one
// that can be used.
func (l *Library) stored(s source) (*index, bool, error) {
	path := l.path(s, indexSuffix)
	x := l.latest[s.name]
	if x == nil || x.damaged.Load() || !x.isAt(path) {
		var err error
		x, err = openIndex(path, s)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, osv.ErrDamaged) && !s.kept {
			return nil, false, nil
		}
		if err != nil {
			return nil, false, err
		}
		l.latest[s.name] = x
		l.opened = append(l.opened, weak.Make(x.file))
	}
	if x.records.Rekeyed && !s.kept {
		return nil, false, nil
	}
	return x, true, nil
}

// written returns the index that was just made.
func (l *Library) written(s source) (*index, error) {
	x, found, err := l.stored(s)
	if err == nil && !found {
		err = fmt.Errorf("%s can't be read back; check the disk", l.path(s, indexSuffix))
	}
	return x, err
}

// checked is zero if the time isn't known, which only makes the feed due.
func (l *Library) checked(s source) time.Time {
	var at time.Time
	if data, err := os.ReadFile(l.path(s, checkedSuffix)); err != nil || at.UnmarshalText(data) != nil {
		return time.Time{}
	}
	return at
}

func (l *Library) markChecked(s source) error {
	return atomicfile.WriteFile(l.path(s, checkedSuffix), []byte(l.options.Now().UTC().Format(time.RFC3339Nano)), 0o644)
}

// withWriteLock runs write as the folder's only writer, across processes.
func (l *Library) withWriteLock(ctx context.Context, write func() error) error {
	if err := l.prepare(); err != nil {
		return fmt.Errorf("making the folder for advisories: %w", err)
	}
	lock, err := atomicfile.Await(ctx, atomicfile.TryLock, filepath.Join(l.options.Folder, "lock"), func() {
		l.options.Progress.Note("waiting for another process that is updating the advisories")
	})
	if err != nil {
		return err
	}
	defer lock.Close()
	// With the lock held, any temporary file is that of a writer that was killed.
	if err := l.remove(func(file string) bool { return strings.HasPrefix(file, atomicfile.TempPrefix) }); err != nil {
		return err
	}
	return write()
}

func (l *Library) prepare() error {
	if l.options.Prepare != nil && !l.prepared {
		if err := l.options.Prepare(); err != nil {
			return err
		}
		l.prepared = true
	}
	return os.MkdirAll(l.options.Folder, 0o750)
}

func (l *Library) files() ([]string, error) {
	entries, err := os.ReadDir(l.options.Folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var files []string
	for _, entry := range entries {
		files = append(files, entry.Name())
	}
	return files, err
}

func (l *Library) remove(unwanted func(file string) bool) error {
	files, err := l.files()
	for _, file := range files {
		if unwanted(file) {
			err = errors.Join(err, os.Remove(filepath.Join(l.options.Folder, file)))
		}
	}
	return err
}

// sourceName returns the name of the feed or local source that a file belongs to.
func sourceName(file string) (string, bool) {
	suffix := filepath.Ext(file)
	ours := strings.HasPrefix(file, "feed-") || strings.HasPrefix(file, "local-")
	suffixes := []string{indexSuffix, checkedSuffix, confirmedSuffix, partialSuffix, resumeSuffix}
	return strings.TrimSuffix(file, suffix), ours && slices.Contains(suffixes, suffix)
}

// known returns the configured sources, with the feeds for families and those that were
// fetched before.
func (l *Library) known(families []string) ([]source, error) {
	if l.invalid != nil {
		return nil, l.invalid
	}
	known, err := l.sources.needed(families)
	if err != nil {
		return nil, err
	}
	files, err := l.files()
	for _, file := range files {
		name, ours := sourceName(file)
		for _, mirror := range l.sources.mirrors {
			if family, found := mirror.familyIn(name); ours && found && !slices.ContainsFunc(known, named(name)) {
				known = append(known, mirror.feed(family))
			}
		}
	}
	return known, err
}

func named(name string) func(source) bool { return func(s source) bool { return s.name == name } }

// removeUnconfigured removes the files of sources that are no longer configured.
func (l *Library) removeUnconfigured(ctx context.Context) error {
	files, err := l.files()
	always := withCollections(l.sources.always)
	unconfigured := func(file string) bool {
		name, ours := sourceName(file)
		return ours && !slices.ContainsFunc(always, named(name)) && !slices.ContainsFunc(l.sources.mirrors, func(mirror source) bool {
			_, found := mirror.familyIn(name)
			return found
		})
	}
	if err != nil || !slices.ContainsFunc(files, unconfigured) {
		return err
	}
	return l.withWriteLock(ctx, func() error { return l.remove(unconfigured) })
}
