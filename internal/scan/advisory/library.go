// Package advisory keeps OSV records in indexes on disk: those of local folders and zips,
// of downloaded feeds, and of imports.
package advisory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/scan/osv"
)

var errNone = errors.New("no advisories are configured or imported; run `outfit advisories import`, " +
	"name some in gate.advisories, or leave that key out to use OSV's public feeds")

// Options say where advisories come from and are kept.
type Options struct {
	// Folder holds the indexes. It is made when first written to.
	Folder string
	// Project is the folder that relative paths in Sources started from.
	Project string
	// Prepare, if not nil, is called before the first write to Folder.
	Prepare func() error
	// Sources are absolute paths of folders, zips, OVAL files and records, and http(s) URLs. A URL
	// that doesn't name such a file is a mirror, laid out like PublicFeeds.
	Sources []string
	// DefaultFeed adds PublicFeeds and OracleFeed, for which imports stand in when offline.
	DefaultFeed bool
	Offline     bool
	Progress    progress.Reporter
	Now         func() time.Time
	// Web is how feeds are reached.
	Web httpx.Options
}

// Library is a project's advisories. It is safe for concurrent use.
type Library struct {
	options Options
	sources sources
	invalid error

	// mu guards the current snapshot, so that an image whose advisories are ready waits for
	// no download.
	mu       sync.Mutex
	snapshot *snapshot

	// busy is held for all other work, and guards the fields below.
	busy     chan struct{}
	prepared bool
	latest   map[string]*index
	// opened may still be read by a database that was handed out. Once none can, the
	// collector closes them, so a long run doesn't hold every old index on the disk.
	opened   []weak.Pointer[os.File]
	failures map[string]failure
	// combined keeps a database, and what it has worked out, while its indexes are the same.
	combined map[string]combination
}

// snapshot caches what has been found since the sources were last checked.
type snapshot struct {
	began time.Time
	// databases are by set of ecosystems, and guarded by mu.
	databases map[string]outcome[*osv.Database]
	// indexes are by source, and guarded by busy.
	indexes map[string]outcome[*index]
}

type outcome[T any] struct {
	value T
	err   error
}

type combination struct {
	indexes   []*osv.Index
	summaries []osv.Summary
	db        *osv.Database
}

// isOf reports whether the database can be used again for these indexes, with these dates.
func (c combination) isOf(indexes []*osv.Index, summaries []osv.Summary) bool {
	sameDate := func(a, b osv.Summary) bool { return a.Date.Equal(b.Date) }
	return c.db != nil && c.db.Err() == nil && slices.Equal(c.indexes, indexes) && slices.EqualFunc(c.summaries, summaries, sameDate)
}

// Open returns a library. It reads nothing yet.
func Open(options Options) *Library {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Progress == nil {
		options.Progress = progress.NewLines(io.Discard)
	}
	l := &Library{
		options: options, busy: make(chan struct{}, 1),
		latest: map[string]*index{}, failures: map[string]failure{}, combined: map[string]combination{},
	}
	l.sources, l.invalid = parseSources(options.Sources, options.DefaultFeed)
	return l
}

// Close ends the use of every database that For has returned.
func (l *Library) Close() error {
	l.busy <- struct{}{}
	defer l.unlock()
	var err error
	for _, opened := range l.opened {
		if file := opened.Value(); file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	l.opened = nil
	clear(l.latest)
	l.Recheck()
	return err
}

// Recheck makes the next For look at local sources and indexes again. That also happens
// each hour.
func (l *Library) Recheck() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.snapshot = nil
}

// For returns the advisories for an image that has packages of these ecosystems. It
// fetches the feeds that are missing or due. Feeds of other ecosystems are left out even
// if they are at hand, so that no verdict depends on what else has been judged.
func (l *Library) For(ctx context.Context, ecosystems []string) (*osv.Database, error) {
	families := familiesOf(ecosystems)
	key := strings.Join(families, "\x00")
	if _, found, known := l.cached(key); known {
		return found.value, found.err
	}
	if err := l.lock(ctx); err != nil {
		return nil, err
	}
	defer l.unlock()
	current, found, known := l.cached(key)
	if known {
		return found.value, found.err
	}
	found.value, found.err = l.combine(ctx, current, key, families)
	if err := ctx.Err(); err != nil {
		return nil, err // and isn't kept for callers that weren't cancelled
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	current.databases[key] = found
	return found.value, found.err
}

func (l *Library) cached(key string) (*snapshot, outcome[*osv.Database], bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := l.options.Now(); l.snapshot == nil || !recent(l.snapshot.began, now) {
		l.snapshot = &snapshot{now, map[string]outcome[*osv.Database]{}, map[string]outcome[*index]{}}
	}
	found, known := l.snapshot.databases[key]
	return l.snapshot, found, known
}

func (l *Library) combine(ctx context.Context, current *snapshot, key string, families []string) (*osv.Database, error) {
	all, err := l.indexesFor(ctx, current, families)
	if err != nil {
		return nil, err
	}
	var indexes []*osv.Index
	var summaries []osv.Summary
	for _, x := range all {
		indexes = append(indexes, x.records)
		summaries = append(summaries, l.summaries(x)...)
	}
	if !l.combined[key].isOf(indexes, summaries) {
		db := osv.Combine(indexes, summaries, l.options.Now())
		l.combined[key] = combination{indexes: indexes, summaries: summaries, db: db}
	}
	return l.combined[key].db, nil
}

func familiesOf(ecosystems []string) []string {
	var families []string
	for _, ecosystem := range ecosystems {
		if family := osv.Family(ecosystem); !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	slices.Sort(families)
	return families
}

func (l *Library) lock(ctx context.Context) error {
	select {
	case l.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the advisories: %w", ctx.Err())
	}
}

func (l *Library) unlock() { <-l.busy }
