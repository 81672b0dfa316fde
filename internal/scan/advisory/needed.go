package advisory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/outfit/outfit/internal/scan/osv"
)

func (l *Library) indexesFor(ctx context.Context, current *snapshot, families []string) ([]*index, error) {
	needed, err := l.sources.needed(families)
	if err = errors.Join(l.invalid, err); err != nil {
		return nil, err
	}
	offlineIndexes, err := l.offlineIndexes(ctx, families)
	if err != nil {
		return nil, err
	}
	all := slices.Clone(offlineIndexes)
	for _, s := range needed {
		found, known := current.indexes[s.name]
		if !known {
			found.value, found.err = l.indexOf(ctx, s)
			if ctx.Err() == nil {
				current.indexes[s.name] = found
			}
		}
		if found.err == nil {
			all = append(all, found.value)
		} else if !slices.ContainsFunc(offlineIndexes, func(x *index) bool { return l.canReplace(x, s, found.err) }) {
			return nil, found.err
		} else if !known && s.url != nil && !l.options.Offline {
			l.options.Progress.Warn(fmt.Sprintf("the advisories at %s can't be had, so the bundle's copy stands in; --offline spares asking", s.shown))
		}
	}
	return all, nil
}

// offlineIndexes returns the imports, and what bundles have brought for these ecosystems.
func (l *Library) offlineIndexes(ctx context.Context, families []string) ([]*index, error) {
	all, err := l.bundled()
	if err != nil {
		return nil, err
	}
	imports, imported, err := l.imported(ctx)
	if imported {
		all = append(all, imports)
	}
	if err == nil && len(all) == 0 && l.sources.none() {
		err = errNone
	}
	return slices.DeleteFunc(all, func(x *index) bool {
		return x.Bundled != nil && x.Bundled.Family != "" && !slices.Contains(families, x.Bundled.Family)
	}), err
}

func (l *Library) indexOf(ctx context.Context, s source) (*index, error) {
	if s.url == nil {
		return l.local(ctx, s, whenDue)
	}
	return l.feed(ctx, s)
}

// canReplace reports whether an import or a bundle's index may replace a source that is unavailable.
// A source that the user named is replaced only by a bundle's copy of it, and a path only if it is
// missing, not if it is faulty.
func (l *Library) canReplace(offline *index, s source, cause error) bool {
	if l.isCopyOf(offline, s) {
		_, err := os.Lstat(s.shown)
		return s.url != nil || errors.Is(err, fs.ErrNotExist)
	}
	return errors.Is(cause, errOffline) && l.options.DefaultFeed && s.public &&
		slices.ContainsFunc(offline.Summaries, func(h osv.Summary) bool { return h.Of(s.family) })
}
