package advisory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/scan/osv"
)

// Status is what one source holds for one ecosystem. A source that holds nothing, or
// hasn't been downloaded, has one with no records.
type Status struct {
	Ecosystem string `json:"ecosystem"`
	// Source is a path, a URL without credentials and query, "imports", or "bundled from" one of those.
	Source  string `json:"source"`
	Records int    `json:"records"`
	// Date is what the records' age is counted from.
	Date time.Time `json:"date,omitzero"`
	// Checked is when a feed was last found current, or other records were indexed.
	Checked time.Time `json:"checked,omitzero"`
	// Changed means that this very call made a new index.
	Changed bool `json:"changed"`
}

// Status describes the sources and imports. It indexes local sources that have changed,
// and contacts nothing. With an error, it still describes the rest.
func (l *Library) Status(ctx context.Context) ([]Status, error) {
	if err := l.lock(ctx); err != nil {
		return nil, err
	}
	defer l.unlock()
	return l.describeSources(ctx, nil, func(s source) error {
		if s.url != nil {
			return nil
		}
		_, err := l.local(ctx, s, whenDue)
		return err
	})
}

// Update asks now for the feeds of these ecosystems and for all that were fetched before,
// and indexes local sources. It makes damaged indexes again, and removes those of sources
// that are no longer configured. One source's failure stops no other.
func (l *Library) Update(ctx context.Context, ecosystems []string) ([]Status, error) {
	if err := l.lock(ctx); err != nil {
		return nil, err
	}
	defer l.unlock()
	defer l.Recheck()
	if l.invalid != nil {
		return nil, l.invalid
	}
	tidyErr := l.removeUnconfigured(ctx)
	statuses, err := l.describeSources(ctx, familiesOf(ecosystems), func(s source) error { return l.update(ctx, s) })
	if imports, found, _ := l.stored(importsSource()); found { // survey has any error
		err = errors.Join(err, imports.records.Verify())
	} else if err == nil && len(statuses) == 0 && l.sources.none() {
		err = errNone
	}
	return statuses, errors.Join(err, tidyErr)
}

func (l *Library) update(ctx context.Context, s source) error {
	old, found, err := l.stored(s)
	if found {
		if err = old.records.Verify(); old.damaged.Load() {
			found, err = false, nil // it has been removed
		}
	}
	if err != nil {
		return err
	}
	if s.url == nil {
		_, err = l.local(ctx, s, onRequest)
		return err
	}
	switch err = l.refresh(ctx, s, onRequest); {
	case err == nil:
		return nil
	case found:
		return refreshError(s, old, err)
	default:
		return unavailableError(s, err)
	}
}

// describeSources does some work on each known source, and describes it afterwards.
func (l *Library) describeSources(ctx context.Context, families []string, work func(source) error) ([]Status, error) {
	known, err := l.known(families)
	if err != nil {
		return nil, err
	}
	statuses := []Status{}
	var errs []error
	for _, s := range known {
		before, _, _ := l.stored(s) // any error comes again below
		workErr := work(s)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		after, _, err := l.stored(s)
		if workErr != nil && s.url == nil {
			after = nil // the old index isn't used
		}
		statuses = append(statuses, l.statusOf(s, after, after != before)...)
		errs = append(errs, cmp.Or(workErr, err))
	}
	imports, found, err := l.imported(ctx)
	if found {
		statuses = append(statuses, l.statusOf(importsSource(), imports, false)...)
	}
	bundled, bundledErr := l.bundled()
	for _, x := range bundled {
		statuses = append(statuses, l.statusOf(source{shown: "bundled from " + x.Bundled.Shown}, x, false)...)
	}
	slices.SortStableFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Ecosystem, b.Ecosystem) })
	return statuses, errors.Join(append(errs, err, bundledErr)...)
}

// statusOf takes nil for a source that has no index.
func (l *Library) statusOf(s source, x *index, changed bool) []Status {
	base := Status{Ecosystem: s.family, Source: s.shown}
	if x == nil {
		return []Status{base}
	}
	base.Checked = x.Built
	base.Changed = changed
	if s.url != nil {
		base.Checked = l.checked(s)
	}
	var statuses []Status
	for _, first := range x.Summaries {
		if slices.ContainsFunc(statuses, func(done Status) bool { return first.Of(done.Ecosystem) }) {
			continue
		}
		own := slices.DeleteFunc(l.summaries(x), func(h osv.Summary) bool { return !h.Of(first.Family) })
		status := base
		status.Ecosystem = first.Family
		status.Date = osv.DateOf(own)
		for _, h := range own {
			status.Records += h.Records
		}
		status.Records = cmp.Or(x.Imported[first.Family], status.Records)
		statuses = append(statuses, status)
	}
	if len(statuses) == 0 && !s.holdsCollections {
		return []Status{base}
	}
	return statuses
}
