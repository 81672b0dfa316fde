package advisory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/scan/osv"
)

// Import keeps the records in folders, zips and single files, for use beside the sources.
// It takes all of them or none, and returns the status of all that has been imported.
func (l *Library) Import(ctx context.Context, paths []string) ([]Status, error) {
	if len(paths) == 0 {
		return nil, errors.New("there is nothing to import; name a folder, zip or file of OSV records")
	}
	if err := l.lock(ctx); err != nil {
		return nil, err
	}
	defer l.unlock()
	defer l.Recheck()
	x, err := l.rebuildImports(ctx, paths)
	if err != nil {
		return nil, fmt.Errorf("nothing was imported: %w", err)
	}
	return l.statusOf(importsSource(), x, true), nil
}

// imported returns the index of imports, and reports whether there is one.
func (l *Library) imported(ctx context.Context) (*index, bool, error) {
	x, found, err := l.stored(importsSource())
	if found && x.records.Rekeyed {
		x, err = l.rebuildImports(ctx, nil)
	}
	return x, found && err == nil, err
}

// rebuildImports writes the old records and the new to a scratch index, in which the copies
// of each can be looked up, and keeps the current ones.
func (l *Library) rebuildImports(ctx context.Context, paths []string) (x *index, err error) {
	err = l.withWriteLock(ctx, func() error {
		scratch, err := os.CreateTemp(l.options.Folder, atomicfile.TempPrefix)
		if err != nil {
			return err
		}
		defer func() { _ = os.Remove(scratch.Name()) }() // or else the next writer does
		if err := errors.Join(l.importedContent(ctx, paths).writeTo(scratch), scratch.Close()); err != nil {
			return err
		}
		all, err := openIndex(scratch.Name(), importsSource())
		if err != nil {
			return err
		}
		defer all.file.Close()
		if err = writeIndex(l.path(importsSource(), indexSuffix), currentIn(ctx, all)); err == nil {
			x, err = l.written(importsSource())
		}
		return err
	})
	return x, err
}

func (l *Library) importedContent(ctx context.Context, paths []string) indexContent {
	return func(add func(*osv.Record) error) (label, error) {
		old, found, err := l.stored(importsSource())
		if err != nil {
			return label{}, err
		}
		var files []string
		for _, path := range paths {
			listed, err := list(path)
			if err == nil && len(listed.files)+len(listed.collections) == 0 {
				err = fmt.Errorf("%s holds no OSV records", path)
			}
			if err != nil {
				return label{}, err
			}
			files = append(files, slices.Concat(listed.files, listed.collections)...)
		}
		in := &reader{add: add, now: l.options.Now()}
		summaries, err := in.files(ctx, files)
		if err == nil && len(paths) > 0 && in.records == 0 {
			err = fmt.Errorf("%s holds no OSV records", strings.Join(paths, ", "))
		}
		if err != nil || !found {
			return label{Built: in.now, Summaries: summaries}, err
		}
		kept := slices.DeleteFunc(slices.Clone(old.Summaries), func(earlier osv.Summary) bool {
			if earlier.Date.After(in.now) { // the clock was wrong, and any edition corrects it
				earlier.Date = time.Time{}
			}
			return slices.ContainsFunc(summaries, func(h osv.Summary) bool { return h.Supersedes(earlier) })
		})
		return label{Built: in.now, Summaries: append(kept, summaries...)}, old.records.Each(add)
	}
}

func currentIn(ctx context.Context, all *index) indexContent {
	return func(add func(*osv.Record) error) (label, error) {
		var tally osv.Tally
		err := all.records.EachCurrent(all.Built, func(r *osv.Record) error {
			tally.Add(r, all.Built)
			return errors.Join(add(r), ctx.Err())
		})
		result := label{Built: all.Built, Imported: map[string]int{}}
		// A release whose records have all been withdrawn is no longer covered.
		for _, left := range tally.All() {
			for _, h := range all.Summaries {
				h.Releases = slices.DeleteFunc(slices.Clone(h.Releases), func(release string) bool { return !slices.Contains(left.Releases, release) })
				if len(h.Releases) > 0 {
					h.Family = left.Family
					result.Summaries = append(result.Summaries, h)
					result.Imported[h.Family] = left.Records
				}
			}
		}
		return result, err
	}
}
