package advisory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/scan/osv"
)

// checkEvery is how long a feed's answer is good for.
const checkEvery = time.Hour

var (
	errOffline = errors.New("--offline forbids asking for them")
	errOlder   = errors.New("the download is older than the last")
)

// failure is an attempt at a feed, which isn't repeated for every image.
type failure struct {
	at  time.Time
	err error
}

func recent(at, now time.Time) bool { return !at.After(now) && now.Sub(at) <= checkEvery }

// feed returns a feed's index, refreshed if that is due and can be done.
func (l *Library) feed(ctx context.Context, s source) (*index, error) {
	x, found, err := l.stored(s)
	if err != nil || found && (l.options.Offline || recent(l.checked(s), l.options.Now())) {
		return x, err
	}
	last, repeated := l.failures[s.name]
	if repeated = repeated && recent(last.at, l.options.Now()); !repeated {
		last = failure{err: l.refresh(ctx, s, whenDue), at: l.options.Now()}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if last.err == nil {
			return l.written(s)
		}
		l.failures[s.name] = last
	}
	if !found {
		return nil, unobtainable(s, last.err)
	}
	if !repeated {
		l.options.Progress.Warn(notRefreshed(s, x, last.err).Error())
	}
	return x, nil
}

func unobtainable(s source, cause error) error {
	return fault.WithHint(fmt.Errorf("the advisories at %s can't be had: %w", s.shown, cause),
		"with no route to them, run `outfit advisories import` on a copy, then pass --offline or set `gate.advisories: []`, which means imports only")
}

func notRefreshed(s source, old *index, cause error) error {
	if errors.Is(cause, errOlder) {
		cause = fmt.Errorf("%w (if it is meant to be, remove %s)", cause, old.file.Name())
	}
	return fmt.Errorf("the advisories at %s can't be refreshed: %w; the copy of %s stays in use",
		s.shown, cause, old.Built.UTC().Format(time.DateOnly))
}

// refresh asks for a feed, and swaps in a new index if it has changed and is sound.
func (l *Library) refresh(ctx context.Context, s source, why urgency) error {
	if l.options.Offline {
		return errOffline
	}
	return l.writing(ctx, func() error {
		old, found, err := l.stored(s)
		if err != nil || found && why == whenDue && recent(l.checked(s), l.options.Now()) { // by another process
			return err
		}
		var have label
		if found && !old.misdated(l.options.Now(), why) {
			have = old.label
		}
		download, err := os.CreateTemp(l.options.Folder, atomicfile.TempPrefix)
		if err != nil {
			return err
		}
		defer func() { _ = os.Remove(download.Name()) }() // or else the next writer does
		got, changed, err := l.download(ctx, s, have.Validators, download)
		if err = errors.Join(err, download.Close()); err == nil && changed {
			err = writeIndex(l.path(s, indexSuffix), func(add func(*osv.Record) error) (label, error) {
				return readFeed(ctx, s, download.Name(), &intake{add: add, now: l.options.Now()}, got, have)
			})
		}
		if err != nil {
			return err
		}
		delete(l.failures, s.name)
		return l.markChecked(s)
	})
}

func readFeed(ctx context.Context, s source, file string, in *intake, got httpx.Validators, have label) (label, error) {
	at := blame(func(err error) error { return fmt.Errorf("the download can't be read as OSV's JSON: %w", err) })
	var tally *osv.Tally
	var err error
	if isZip(s.url.Path) {
		tally, err = in.zip(ctx, file, at)
	} else {
		tally, err = in.loose(ctx, []string{file}, func(string) blame { return at })
	}
	if err != nil {
		return label{}, err
	}
	if got.LastModified.After(in.now) {
		got.LastModified = time.Time{} // asking "since" then would never bring anything
	}
	result := label{Built: in.now, Holdings: tally.Holdings(), Newest: in.newest, Validators: got}
	if s.family != "" {
		result.Holdings = slices.DeleteFunc(tally.All(), func(h osv.Holding) bool { return !h.Of(s.family) })
	}
	for i := range result.Holdings {
		h := &result.Holdings[i]
		if h.Downloaded = true; got.LastModified.After(h.Date) {
			h.Date = got.LastModified
		}
	}
	switch {
	case s.family != "" && len(result.Holdings) == 0:
		return label{}, fmt.Errorf("the download holds no records for %s", s.family)
	case in.records == 0:
		return label{}, errors.New("the download holds no records")
	case result.olderThan(have):
		return label{}, errOlder
	}
	return result, nil
}

// olderThan goes by the records first, as an old zip may have been uploaded today.
func (l label) olderThan(other label) bool {
	if !l.Newest.Equal(other.Newest) {
		return l.Newest.Before(other.Newest)
	}
	return !l.Validators.LastModified.IsZero() && l.Validators.LastModified.Before(other.Validators.LastModified)
}
