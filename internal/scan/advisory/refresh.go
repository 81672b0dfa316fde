package advisory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/scan/osv"
)

const refreshTimeout = 2 * time.Hour

// refresher brings one feed up to date. It works with the directory's lock held.
type refresher struct {
	*Library
	source    source
	transport *httpx.Transport
}

// refresh asks for a feed, and swaps in a new index if it has changed and is sound.
func (l *Library) refresh(ctx context.Context, s source, why trigger) error {
	if l.options.Offline {
		return errOffline
	}
	options := l.options.Web
	options.Say = l.options.Progress.Note
	transport, err := httpx.NewTransport(s.url.Host, options)
	if err != nil {
		return err
	}
	r := &refresher{Library: l, source: s, transport: transport}
	return l.withWriteLock(ctx, func() error { return r.run(ctx, why) })
}

func (r *refresher) run(ctx context.Context, why trigger) error {
	ctx, cancel := context.WithTimeoutCause(ctx, refreshTimeout, errors.New("it took more than two hours"))
	defer cancel()
	now := r.options.Now()
	old, found, err := r.stored(r.source)
	if err != nil {
		return err
	}
	// An index of an earlier format lacks what rules a finding out, so it is replaced whole.
	found = found && !old.records.Outdated
	if found && why == whenDue && recent(r.checked(r.source), now) {
		return nil // another process has just done it
	}
	if found && !old.needsRedating(now, why) {
		err = r.update(ctx, old)
	} else {
		err = r.downloadWhole(ctx, label{})
	}
	if err != nil {
		return err
	}
	if r.source.mirror != nil {
		if err := r.confirm(ctx, why); err != nil {
			return err
		}
	}
	delete(r.failures, r.source.name)
	return r.markChecked(r.source)
}

// update fetches just the records that changed if it can, and otherwise the whole feed.
func (r *refresher) update(ctx context.Context, old *index) error {
	if !r.mayPatch(old) {
		return r.downloadWhole(ctx, old.label)
	}
	// The zip's validators are taken before the list is read, so that the records are at least as new as they say.
	current, err := r.transport.Head(ctx, r.source.url.String(), old.Validators)
	if err == nil {
		err = r.patch(ctx, old, current, min(old.count()/patchShare, maxPatchRecords))
	}
	switch {
	case err == nil || errors.Is(err, httpx.ErrUnchanged):
		return r.downloadOf(r.source).discard()
	case old.damaged.Load():
		return r.downloadWhole(ctx, label{})
	default:
		return r.downloadWhole(ctx, old.label)
	}
}

// downloadWhole replaces the index, unless the feed is still as have describes it.
func (r *refresher) downloadWhole(ctx context.Context, have label) error {
	d := r.downloadOf(r.source)
	got, err := r.fetch(ctx, d, have.Validators)
	switch {
	case errors.Is(err, httpx.ErrUnchanged):
		return d.discard()
	case err != nil && d.isResumableAfter(err):
		return err
	case err != nil:
		return errors.Join(err, d.discard())
	}
	err = writeIndex(r.path(r.source, indexSuffix), func(add func(*osv.Record) error) (label, error) {
		return r.readFeed(ctx, d.file, &reader{add: add, now: r.options.Now()}, got, have)
	})
	if err != nil && ctx.Err() != nil && d.isResumableAfter(err) {
		return err // only the indexing was interrupted
	}
	return errors.Join(err, d.discard())
}

func (r *refresher) readFeed(ctx context.Context, file string, in *reader, got httpx.Validators, have label) (label, error) {
	name := r.source.url.Path
	wrap := func(err error) error { return fmt.Errorf("the download can't be read as %s: %w", formatOf(name), err) }
	var tally *osv.Tally
	var generated time.Time
	var err error
	switch {
	case isZip(name):
		tally, err = in.zip(ctx, file, wrap)
	case isOVAL(name):
		tally, generated, err = in.oval(ctx, file, isBzip2(name), wrap)
	default:
		tally, err = in.loose(ctx, []string{file}, func(string) wrapError { return wrap })
	}
	if err != nil {
		return label{}, err
	}
	result, err := r.feedLabel(in, tally, got, have)
	result.Summaries = freshened(result.Summaries, generated, in.now)
	result.DownloadedWhole = in.now
	return result, err
}

// feedLabel describes the records that were taken in, or says why they can't replace those of have.
func (r *refresher) feedLabel(in *reader, tally *osv.Tally, got httpx.Validators, have label) (label, error) {
	family := r.source.family
	if got.LastModified.After(in.now) {
		got.LastModified = time.Time{} // If-Modified-Since with it would never bring anything
	}
	summaries := tally.Summaries()
	if family != "" {
		summaries = slices.DeleteFunc(tally.All(), func(h osv.Summary) bool { return !h.Of(family) })
	}
	for i := range summaries {
		summaries[i].Downloaded = true
	}
	result := label{
		Built:      in.now,
		Summaries:  freshened(summaries, got.LastModified, in.now),
		Newest:     in.newest,
		Validators: got,
	}
	switch {
	case family != "" && len(summaries) == 0:
		return label{}, fmt.Errorf("the download holds no records for %s", family)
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
