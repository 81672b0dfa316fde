package advisory

import (
	"context"
	"fmt"

	"github.com/outfit/outfit/internal/scan/osv"
)

// withCollections adds a source for each zip and OVAL file in a local folder. A folder that can't be listed
// fails when it is itself indexed.
func withCollections(sources []source) []source {
	var all []source
	for _, s := range sources {
		var listed listing
		if s.url == nil {
			listed, _ = list(s.shown)
		}
		s.holdsCollections = len(listed.collections) > 0
		all = append(all, s)
		for _, file := range listed.collections {
			all = append(all, source{name: nameOf("local", file), shown: file})
		}
	}
	return all
}

// local returns the index of a local source as it is now. If the source can't be read,
// its old index doesn't stand in: it lacks whatever was being added.
func (l *Library) local(ctx context.Context, s source, why trigger) (*index, error) {
	files, err := list(s.shown)
	if err != nil {
		return nil, err
	}
	var x *index
	current := func() (found bool) {
		x, found, err = l.stored(s)
		found = found && !x.records.Outdated
		return err != nil || found && x.Stamp == files.stamp && !x.needsRedating(l.options.Now(), why)
	}
	if current() {
		return x, err
	}
	err = l.withWriteLock(ctx, func() error {
		if current() { // another process has done it meanwhile
			return err
		}
		files.waitForClockTick()
		err := writeIndex(l.path(s, indexSuffix), func(add func(*osv.Record) error) (label, error) {
			in := &reader{add: add, now: l.options.Now()}
			summaries, err := in.files(ctx, files.files)
			return label{Built: in.now, Summaries: summaries, Stamp: files.stamp}, err
		})
		if err == nil {
			x, err = l.written(s)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("indexing advisories: %w", err)
	}
	return x, nil
}
