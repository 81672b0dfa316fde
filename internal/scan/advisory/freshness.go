package advisory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/scan/osv"
)

// OSV doesn't upload a zip again while it is unchanged, so the zip of a quiet ecosystem looks stale.
// The mirror's root list moves whenever any ecosystem does, and so shows that the mirror is alive.

const (
	// The root list has tens of megabytes. Its first firstPrefix bytes are read, then prefixGrowth
	// times as many, and so on until that reaches back far enough.
	firstPrefix  = 64 << 10
	prefixGrowth = 8
	// rereadOverlap is how far before the last confirmation the list is read again, since a
	// record is listed some time after its date.
	rereadOverlap = 24 * time.Hour
)

// confirmation says that as of Date, a mirror had no record of the ecosystem that is newer than Newest.
// It has a file of its own, so that a new date doesn't mean writing the index again.
type confirmation struct {
	Date   time.Time `json:"date"`
	Newest time.Time `json:"newest"`
}

// confirmation also reports whether the feed's mirror has ever had a root list.
func (l *Library) confirmation(s source) (confirmation, bool) {
	var c confirmation
	data, err := os.ReadFile(l.path(s, confirmedSuffix))
	if err != nil || json.Unmarshal(data, &c) != nil {
		return confirmation{}, false
	}
	return c, true
}

// confirmedDate is zero unless a mirror has confirmed that the index lacks nothing.
func (l *Library) confirmedDate(x *index) time.Time {
	if x.source.mirror == nil {
		return time.Time{}
	}
	c, _ := l.confirmation(x.source)
	if x.Newest.Before(c.Newest) || c.Date.After(l.options.Now()) {
		return time.Time{}
	}
	return c.Date
}

// summaries returns an index's summaries with the dates that their age is counted from.
func (l *Library) summaries(x *index) []osv.Summary {
	return freshened(x.Summaries, l.confirmedDate(x), l.options.Now())
}

// freshened returns summaries of which none is older than date, unless that is in the future.
func freshened(summaries []osv.Summary, date, now time.Time) []osv.Summary {
	summaries = slices.Clone(summaries)
	for i, h := range summaries {
		if date.After(h.Date) && !date.After(now) {
			summaries[i].Date = date.UTC()
		}
	}
	return summaries
}

// rootList is what the start of a mirror's root list says about one feed.
type rootList struct {
	// date is that of its newest line, of any ecosystem.
	date time.Time
	// newer are the feed's records that are dated after the index's newest.
	newer []listed
}

// confirm dates the feed by its mirror's root list. Trouble with that list is only a warning:
// the feed keeps the date that it has.
func (r *refresher) confirm(ctx context.Context, why trigger) error {
	x, err := r.written(r.source)
	if err != nil {
		return err
	}
	confirmed := r.confirmedDate(x)
	since := x.Newest
	if overlap := confirmed.Add(-rereadOverlap); why == whenDue && overlap.After(since) {
		since = overlap
	}
	root, err := r.readRoot(ctx, x.Newest, since)
	if err != nil {
		if !isAbsent(err) && ctx.Err() == nil {
			r.options.Progress.Warn(fmt.Sprintf("%s can't be read: %v; %s keeps its own date",
				show(r.source.mirror.JoinPath(listName)), err, r.source.shown))
		}
		return context.Cause(ctx)
	}
	x, missing, err := r.catchUp(ctx, x, root.newer)
	if err != nil {
		return err
	}
	if len(missing) == 0 && root.date.After(confirmed) {
		confirmed = root.date
	}
	for _, record := range missing {
		if record.modified.Before(confirmed) {
			confirmed = record.modified
		}
	}
	data, err := json.Marshal(confirmation{Date: confirmed, Newest: x.Newest})
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(r.path(r.source, confirmedSuffix), data, 0o644)
}

// catchUp fetches the listed records that the zip doesn't have yet. It returns the current
// index, and the records that are still missing.
func (r *refresher) catchUp(ctx context.Context, x *index, newer []listed) (*index, []listed, error) {
	missing, err := missingFrom(x, newer)
	if err != nil || len(missing) == 0 {
		return x, nil, err
	}
	cause := r.patch(ctx, x, x.Validators, maxPatchRecords)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	x, err = r.written(r.source)
	if err != nil {
		return nil, nil, errors.Join(cause, err)
	}
	missing, err = missingFrom(x, missing)
	if len(missing) > 0 {
		warning := fmt.Sprintf("%s lacks %s, which its mirror lists, so the feed will go stale", r.source.shown, missing[0].id)
		if cause != nil {
			warning += ": " + cause.Error()
		}
		r.options.Progress.Warn(warning)
	}
	return x, missing, err
}

func missingFrom(x *index, records []listed) ([]listed, error) {
	var missing []listed
	for _, record := range records {
		held, err := x.records.Holds(record.id, record.modified)
		if err != nil {
			return nil, err
		}
		if !held {
			missing = append(missing, record)
		}
	}
	return missing, nil
}

// readRoot reads the root list back to since. Each request starts at its first byte, so that
// two editions of it are never joined.
func (r *refresher) readRoot(ctx context.Context, newest, since time.Time) (rootList, error) {
	address := r.source.mirror.JoinPath(listName).String()
	for length := int64(firstPrefix); ; length *= prefixGrowth {
		var root rootList
		var size int64
		err := r.transport.DownloadPrefix(ctx, address, length, func(content httpx.Content) (err error) {
			size = content.Size
			root, err = r.scanRoot(content, newest, since)
			return err
		})
		if !errors.Is(err, errCut) || length >= size {
			return root, err
		}
	}
}

func (r *refresher) scanRoot(content httpx.Content, newest, since time.Time) (rootList, error) {
	var root rootList
	now := r.options.Now()
	// OSV sorts the times as text, which leaves those within one second out of order.
	since = since.Add(-time.Second)
	err := readList(content, func(line listed) error {
		if line.modified.After(root.date) && !line.modified.After(now) {
			root.date = line.modified
		}
		if line.modified.Before(since) {
			return errEnough
		}
		id, ours := strings.CutPrefix(line.id, r.source.family+"/")
		if ours && line.modified.After(newest) {
			root.newer = append(root.newer, listed{id: id, modified: line.modified})
		}
		return nil
	})
	// A line that was dated in the future must not come to freshen a mirror that has stopped.
	if written := content.Validators.LastModified; !written.IsZero() && written.Before(root.date) {
		root.date = written
	}
	if errors.Is(err, errEnough) {
		return root, nil
	}
	return root, err
}
