package advisory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/scan/osv"
)

const (
	// A feed is patched if at most one record in patchShare has changed, and at most maxPatchRecords.
	// Single records aren't compressed, and each takes a request.
	patchShare      = 10
	maxPatchRecords = 2000
	patchRequests   = 8
	// patchFor is how long after a whole download a feed is patched. The next whole one brings in
	// any record that was edited without a new date, which no list shows.
	patchFor = 7 * 24 * time.Hour
	// maxListLag is how much older than the zip a list from the same export may be.
	maxListLag = time.Hour
)

// changes are how a mirror's list differs from an index.
type changes struct {
	// updated has the listed date of each record that is new or different.
	updated map[string]time.Time
	deleted map[string]bool
}

func (c changes) count() int { return len(c.updated) + len(c.deleted) }

func (c changes) replace(id string) bool {
	_, updated := c.updated[id]
	return updated || c.deleted[id]
}

// mayPatch reports whether a feed's mirror is known to have lists, and the feed is large enough for them to help.
func (r *refresher) mayPatch(old *index) bool {
	now := r.options.Now()
	_, hasLists := r.confirmation(r.source)
	return hasLists && old.count() >= patchShare && !old.DownloadedWhole.After(now) && now.Sub(old.DownloadedWhole) < patchFor
}

// patch replaces the index with one that has just the records that the mirror lists, fetching at most
// limit of them. zip describes the mirror's zip. On any doubt patch fails and changes nothing.
func (r *refresher) patch(ctx context.Context, old *index, zip httpx.Validators, limit int) error {
	found, err := r.changesSince(ctx, old, zip, limit)
	if err != nil {
		return err
	}
	if found.count() == 0 {
		return errors.New("its list shows no change")
	}
	r.options.Progress.Note(fmt.Sprintf("updating %s of %s", text.Count(found.count(), "record"), r.source.shown))
	return writeIndex(r.path(r.source, indexSuffix), func(add func(*osv.Record) error) (label, error) {
		in := &reader{add: add, now: r.options.Now()}
		tally := &osv.Tally{}
		if err := r.fetchChanges(ctx, found, func(record *osv.Record) error { return in.take(record, tally) }); err != nil {
			return label{}, err
		}
		err := old.records.Each(func(record *osv.Record) error {
			if found.replace(record.ID) {
				return nil
			}
			return errors.Join(in.take(record, tally), ctx.Err())
		})
		if err != nil {
			return label{}, err
		}
		result, err := r.feedLabel(in, tally, zip, old.label)
		result.DownloadedWhole = old.DownloadedWhole
		return result, err
	})
}

// changesSince compares the whole list with the index. Reading only its newest lines would miss
// deleted records, and those that were published with an earlier date.
func (r *refresher) changesSince(ctx context.Context, old *index, zip httpx.Validators, limit int) (changes, error) {
	held := map[string]time.Time{}
	err := old.records.Each(func(record *osv.Record) error {
		held[record.ID] = record.Modified
		return ctx.Err()
	})
	if err != nil {
		return changes{}, err
	}
	var found changes
	compareWith := func(list *url.URL, prefix string) error {
		return r.transport.Download(ctx, list.String(), func(content httpx.Content) (err error) {
			written := content.Validators.LastModified
			if !written.IsZero() && zip.LastModified.Sub(written) > maxListLag {
				return errors.New("its list is older than its zip")
			}
			found, err = compare(content, prefix, held, limit)
			return err
		})
	}
	err = compareWith(r.source.sibling(listName), "")
	if isAbsent(err) {
		err = compareWith(r.source.mirror.JoinPath(listName), r.source.family+"/")
	}
	return found, err
}

// compare looks at the lines whose id starts with prefix.
func compare(list httpx.Content, prefix string, held map[string]time.Time, limit int) (changes, error) {
	errTooMany := fmt.Errorf("more than %s changed", text.Count(limit, "record"))
	found := changes{updated: map[string]time.Time{}, deleted: make(map[string]bool, len(held))}
	for id := range held {
		found.deleted[id] = true
	}
	err := readList(list, func(line listed) error {
		id, ours := strings.CutPrefix(line.id, prefix)
		if !ours {
			return nil
		}
		delete(found.deleted, id)
		if modified, isHeld := held[id]; !isHeld || !modified.Equal(line.modified) {
			found.updated[id] = line.modified
		}
		if len(found.updated) > limit {
			return errTooMany
		}
		return nil
	})
	if err == nil && found.count() > limit {
		err = errTooMany
	}
	return found, err
}

// fetchChanges hands take each updated record, and checks that each deleted one is really gone:
// a list that was cut short must not make records disappear.
func (r *refresher) fetchChanges(ctx context.Context, found changes, take func(*osv.Record) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(patchRequests)
	for id := range found.deleted {
		group.Go(func() error {
			_, err := r.fetchRecord(ctx, id)
			switch {
			case errors.Is(err, httpx.ErrGone):
				return nil
			case err == nil:
				return fmt.Errorf("%s is no longer listed, but is still there", id)
			default:
				return err
			}
		})
	}
	for id, modified := range found.updated {
		group.Go(func() error {
			record, err := r.fetchRecord(ctx, id)
			if err != nil {
				return err
			}
			if record.ID != id || record.Modified.Before(modified) {
				return fmt.Errorf("%s.json is not the record that is listed", id)
			}
			return take(record)
		})
	}
	return group.Wait()
}

func (r *refresher) fetchRecord(ctx context.Context, id string) (*osv.Record, error) {
	wrap := wrapError(func(err error) error { return fmt.Errorf("%s.json: %w", id, err) })
	var data []byte
	err := r.transport.Download(ctx, r.source.sibling(id+".json").String(), func(content httpx.Content) (err error) {
		data, err = io.ReadAll(io.LimitReader(content, maxRecordBytes+1))
		return err
	})
	if len(data) > maxRecordBytes {
		err = errRecordTooLarge
	}
	return wrap.parse(data, err)
}
